package plugins

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"math"
	"time"
)

// WASI's error numbers.
const (
	errnoSuccess      = 0
	errnoBadFile      = 8
	errnoInvalid      = 28
	errnoNotSupported = 58
)

// wasiImports is enough of WASI preview 1 for a language's runtime to start. wazero's own would
// do work that no fuel pays for, and could sleep. The only descriptors are the two that print.
func (h *host) wasiImports() map[string]hostFunction {
	const i, l = i32, i64
	constant := func(params string, errno uint64) hostFunction {
		return hostFunction{params, i32, func(s []uint64) { s[0] = errno }}
	}
	working := func(params string, f func(s []uint64) (errno uint64)) hostFunction {
		return hostFunction{params, i32, func(s []uint64) { s[0] = f(s) }}
	}
	functions := map[string]hostFunction{
		"args_get":          constant(i+i, errnoSuccess),
		"args_sizes_get":    working(i+i, h.emptyList),
		"environ_get":       constant(i+i, errnoSuccess),
		"environ_sizes_get": working(i+i, h.emptyList),
		"clock_res_get":     working(i+i, h.clockResolution),
		"clock_time_get":    working(i+l+i, h.clockTime),
		"fd_write":          working(i+i+i+i, h.write),
		"poll_oneoff":       working(i+i+i+i, h.poll),
		"random_get":        working(i+i, h.random),
		"sched_yield":       constant("", errnoSuccess),
		"proc_raise":        constant(i, errnoNotSupported),
		"proc_exit": {i, "", func(s []uint64) {
			panic(trap(fmt.Sprintf("exited with status %d", uint32(s[0]))))
		}},
	}
	for name, params := range map[string]string{
		"fd_advise":               i + l + l + i,
		"fd_allocate":             i + l + l,
		"fd_close":                i,
		"fd_datasync":             i,
		"fd_fdstat_get":           i + i,
		"fd_fdstat_set_flags":     i + i,
		"fd_fdstat_set_rights":    i + l + l,
		"fd_filestat_get":         i + i,
		"fd_filestat_set_size":    i + l,
		"fd_filestat_set_times":   i + l + l + i,
		"fd_pread":                i + i + i + l + i,
		"fd_prestat_dir_name":     i + i + i,
		"fd_prestat_get":          i + i,
		"fd_pwrite":               i + i + i + l + i,
		"fd_read":                 i + i + i + i,
		"fd_readdir":              i + i + i + l + i,
		"fd_renumber":             i + i,
		"fd_seek":                 i + l + i + i,
		"fd_sync":                 i,
		"fd_tell":                 i + i,
		"path_create_directory":   i + i + i,
		"path_filestat_get":       i + i + i + i + i,
		"path_filestat_set_times": i + i + i + i + l + l + i,
		"path_link":               i + i + i + i + i + i + i,
		"path_open":               i + i + i + i + i + l + l + i + i,
		"path_readlink":           i + i + i + i + i + i,
		"path_remove_directory":   i + i + i,
		"path_rename":             i + i + i + i + i + i,
		"path_symlink":            i + i + i + i + i,
		"path_unlink_file":        i + i + i,
		"sock_accept":             i + i + i,
		"sock_recv":               i + i + i + i + i + i,
		"sock_send":               i + i + i + i + i,
		"sock_shutdown":           i + i,
	} {
		functions[name] = constant(params, errnoBadFile)
	}
	return functions
}

// emptyList is (count_out, size_out).
func (h *host) emptyList(s []uint64) uint64 {
	clear(h.guest.bytes(s[0], 4))
	clear(h.guest.bytes(s[1], 4))
	return errnoSuccess
}

// clockResolution is (clock, nanoseconds_out).
func (h *host) clockResolution(s []uint64) uint64 {
	binary.LittleEndian.PutUint64(h.guest.bytes(s[1], 8), uint64(time.Millisecond))
	return errnoSuccess
}

// clockTime is (clock, precision, nanoseconds_out). The wall clock shows the message's time and
// the others tick when read, so that a backlog gets the verdicts that it would have got live.
func (h *host) clockTime(s []uint64) uint64 {
	const wallClock = 0
	now := uint64(h.message.Time) * uint64(time.Millisecond)
	if uint32(s[0]) != wallClock {
		h.monotonic += uint64(time.Microsecond)
		now = h.monotonic
	}
	binary.LittleEndian.PutUint64(h.guest.bytes(s[2], 8), now)
	return errnoSuccess
}

// random is (buffer, size).
func (h *host) random(s []uint64) uint64 {
	const costCall, costByte = 500, 10
	buffer := h.guest.bytes(s[0], s[1])
	h.guest.charge(costCall + costByte*int64(len(buffer)))
	_, _ = rand.Read(buffer) // It never returns an error.
	return errnoSuccess
}

// records returns an array in guest memory, and charges for going through it.
func (h *host) records(address, count uint64, size uint64) []byte {
	total := uint64(uint32(count)) * size
	h.guest.charge(int64(total))
	return h.guest.bytes(address, min(total, math.MaxUint32))
}

// write is (descriptor, pieces, count, written_out). Standard output and error go to the log.
func (h *host) write(s []uint64) uint64 {
	const stdout, stderr, pieceSize = 1, 2, 8
	if fd := uint32(s[0]); fd != stdout && fd != stderr {
		return errnoBadFile
	}
	var written uint32
	for pieces := h.records(s[1], s[2], pieceSize); len(pieces) > 0; pieces = pieces[pieceSize:] {
		address, size := binary.LittleEndian.Uint32(pieces), binary.LittleEndian.Uint32(pieces[4:])
		text := h.guest.bytes(uint64(address), uint64(size))
		h.guest.charge(costHostCall + int64(size) + costLogLine*int64(bytes.Count(text, []byte{'\n'})))
		h.log.print(text)
		written += size
	}
	binary.LittleEndian.PutUint32(h.guest.bytes(s[3], 4), written)
	return errnoSuccess
}

// poll is (subscriptions, events_out, count, count_out). It never waits: each timer
// fires at once and moves the monotonic clock on, and each descriptor is bad.
func (h *host) poll(s []uint64) uint64 {
	const (
		subscriptionSize, tagAt, timeoutAt, flagsAt = 48, 8, 24, 40
		eventSize, errnoAt, typeAt                  = 32, 8, 10
		tagClock, flagAbsolute                      = 0, 1
	)
	count := uint32(s[2])
	if count == 0 {
		return errnoInvalid
	}
	in, out := h.records(s[0], s[2], subscriptionSize), h.records(s[1], s[2], eventSize)
	for ; len(in) > 0; in, out = in[subscriptionSize:], out[eventSize:] {
		var event [eventSize]byte
		copy(event[:errnoAt], in)
		event[typeAt] = in[tagAt]
		if in[tagAt] != tagClock {
			event[errnoAt] = errnoBadFile
		} else if in[flagsAt]&flagAbsolute == 0 {
			h.monotonic += min(binary.LittleEndian.Uint64(in[timeoutAt:]), uint64(time.Hour))
		}
		copy(out, event[:])
	}
	binary.LittleEndian.PutUint32(h.guest.bytes(s[3], 4), count)
	return errnoSuccess
}
