package plugins

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"time"
)

// runChild has a child compile the module into the entry, and ends it if it passes a limit.
func (c *Compiler) runChild(l *loader, entry cacheEntry) (result jobResult, err error) {
	j := job{
		Entry: []byte(entry), Interpret: l.interpret, ModuleBytes: len(l.spec.WASM), GuestMemory: l.spec.MemoryLimit,
		MemoryLimit: cmp.Or(c.MemoryLimit, defaultCompilerMemory), Timeout: cmp.Or(c.Timeout, defaultCompilerTime),
	}
	ctx, cancel := context.WithTimeout(context.Background(), j.Timeout)
	defer cancel()
	cmd, err := c.command(ctx, j)
	if err != nil {
		return result, fmt.Errorf("%w: %w", errNoChild, err)
	}
	var stdout, stderr headWriter
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = bytes.NewReader(l.spec.WASM), &stdout, &stderr, time.Second
	if err := cmd.Start(); err != nil && ctx.Err() == nil {
		return result, fmt.Errorf("%w: %w", errNoChild, err)
	}
	var tooLarge bool
	if cmd.Process != nil {
		tooLarge, err = waitWithin(cmd, j.MemoryLimit)
	}

	_, answer, greeted := bytes.Cut(stdout, []byte(childGreeting))
	complaint, _, _ := bytes.Cut(stderr, []byte{'\n'})
	switch status := cmd.ProcessState.ExitCode(); {
	case tooLarge || greeted && status == exitTooLarge:
		return result, fmt.Errorf("compiling it takes more than %s of memory: make the module, or its largest function, smaller", sizeText(j.MemoryLimit))
	case status != 0 && ctx.Err() != nil || greeted && status == exitTooSlow:
		return result, fmt.Errorf("compiling it takes longer than %v: make the module, or its largest function, smaller", j.Timeout)
	case !greeted:
		return result, fmt.Errorf("%w: %s does not answer as one (%v) %s", errNoChild, cmd.Path, cmd.ProcessState, plainText(string(complaint)))
	case err != nil || json.Unmarshal(answer, &result) != nil:
		return result, fmt.Errorf("the compiler process failed (%v) %s", cmd.ProcessState, plainText(string(complaint)))
	case result.FolderFault != "":
		return result, fmt.Errorf("%w: %s", errNoFolder, result.FolderFault)
	case result.Refusal != "":
		return result, errors.New(result.Refusal)
	default:
		return result, nil
	}
}

func (c *Compiler) command(ctx context.Context, j job) (*exec.Cmd, error) {
	encoded, err := json.Marshal(j)
	if err != nil {
		return nil, err
	}
	arguments := []string{childFlag, string(encoded)}
	if len(c.Command) > 0 {
		return exec.CommandContext(ctx, c.Command[0], slices.Concat(c.Command[1:], arguments)...), nil
	}
	if !canBeChild.Load() {
		return nil, errors.New("this program does not call plugins.CompilerMain, and Compiler.Command is empty")
	}
	// This name still leads to the running version after an upgrade has replaced the file.
	self := "/proc/self/exe"
	if runtime.GOOS != "linux" {
		if self, err = os.Executable(); err != nil {
			return nil, err
		}
	}
	cmd := exec.CommandContext(ctx, self, arguments...)
	cmd.Args[0] = os.Args[0]
	return cmd, nil
}

// waitWithin waits for a process, and kills it if its resident size passes the limit.
func waitWithin(cmd *exec.Cmd, limit int64) (tooLarge bool, err error) {
	statm, err := os.Open(fmt.Sprintf("/proc/%d/statm", cmd.Process.Pid))
	if err != nil {
		// Outside Linux there is only the child's watch on itself.
		return false, cmd.Wait()
	}
	defer statm.Close()
	buffer, done := make([]byte, 128), make(chan error)
	go func() { done <- cmd.Wait() }()
	ticker := time.NewTicker(watchInterval)
	defer ticker.Stop()
	for {
		select {
		case err := <-done:
			return false, err
		case <-ticker.C:
			if residentSize(statm, buffer) > limit {
				_ = cmd.Process.Kill() // It fails only if the process has ended.
				return true, <-done
			}
		}
	}
}

// residentSize leaves out the pages of files, since the child shares its executable with the broker.
// It is zero if statm cannot be read. It is called often, and so makes no garbage.
func residentSize(statm *os.File, buffer []byte) int64 {
	n, _ := statm.ReadAt(buffer, 0)
	var pages [3]int64 // mapped, resident, and resident from files
	column := 0
	for _, c := range buffer[:n] {
		if c != ' ' {
			pages[column] = 10*pages[column] + int64(c-'0')
		} else if column++; column == len(pages) {
			return (pages[1] - pages[2]) * int64(os.Getpagesize())
		}
	}
	return 0
}

// headWriter keeps the start of what is written to it.
type headWriter []byte

func (w *headWriter) Write(p []byte) (int, error) {
	const most = 16 << 10
	*w = append(*w, p[:min(len(p), most-len(*w))]...)
	return len(p), nil
}
