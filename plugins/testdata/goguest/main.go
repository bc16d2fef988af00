//go:build wasip1

// A guest that leans on a whole language runtime: its collector, timers, standard output and WASI.
package main

import (
	"encoding/json"
	"fmt"
	"os"
	"runtime"
	"time"
	"unsafe"
)

var input, litter []byte

//go:wasmexport sluice_abi_v1
func marker() {}

//go:wasmexport sluice_buffer
func buffer(size uint32) unsafe.Pointer {
	input = make([]byte, size)
	return unsafe.Pointer(&input[0])
}

//go:wasmexport sluice_handle
func handle(size uint32) int32 {
	var reading struct {
		CO2 float64
		Do  string
	}
	if json.Unmarshal(input[:size], &reading) != nil {
		return -1
	}
	switch reading.Do {
	case "explore":
		_, err := os.ReadFile("/etc/passwd")
		fmt.Println("read:", err == nil, "environment:", len(os.Environ()), "now:", time.Now().UnixMilli())
	case "sleep":
		time.Sleep(time.Minute)
	case "collect":
		runtime.GC()
	case "litter":
		litter = make([]byte, 1<<20)
	case "hoard":
		litter = make([]byte, 20<<20)
	case "panic":
		panic("as asked")
	}
	if reading.CO2 > 1000 {
		return 1
	}
	return 0
}

func main() {}
