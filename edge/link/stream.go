package link

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/klauspost/compress/zstd"

	"github.com/sluicemq/sluice/core/wire"
)

// Each direction of a link is one zstd stream, flushed after each frame, so that a small batch is compressed
// against those before it. The window is what keeps a hub's memory for each gateway under a mebibyte.
const (
	windowBytes = 64 << 10
	// About what the two ends of a stream take.
	deflaterBytes = 896 << 10
	inflaterBytes = 512 << 10
)

// deflater is the sending end.
type deflater struct {
	encoder *zstd.Encoder
	packed  []byte
}

func newDeflater() (*deflater, error) {
	d := &deflater{}
	var err error
	d.encoder, err = zstd.NewWriter(d, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1),
		zstd.WithWindowSize(windowBytes), zstd.WithLowerEncoderMem(true), zstd.WithEncoderCRC(false))
	return d, err
}

// Write takes the encoder's output.
func (d *deflater) Write(p []byte) (int, error) {
	d.packed = append(d.packed, p...)
	return len(p), nil
}

func (d *deflater) appendFrame(dst []byte, t frameType, body []byte) ([]byte, error) {
	d.packed = binary.AppendUvarint(d.packed[:0], uint64(len(body)))
	_, err := d.encoder.Write(body)
	err = errors.Join(err, d.encoder.Flush())
	return wire.AppendBytes(append(dst, byte(t|compressed)), d.packed), err
}

// inflater is the receiving end. The decoder reads from the connection, and is never let past the end of a frame.
type inflater struct {
	in      *bufio.Reader
	frame   io.LimitedReader
	decoder *zstd.Decoder
}

// ReadByte reads from the frame.
func (f *inflater) ReadByte() (byte, error) {
	var one [1]byte
	_, err := io.ReadFull(&f.frame, one[:])
	return one[0], err
}

// appendBody reads the body of a batch or a chunk, and refuses one that would expand to more than most.
func (f *inflater) appendBody(dst []byte, t frameType, length uint64, most int) (_ []byte, err error) {
	const overhead = 1 << 10
	if length > uint64(most)+overhead {
		return nil, fmt.Errorf("a frame has %d bytes and the limit is %d", length, most)
	}
	f.frame = io.LimitedReader{R: f.in, N: int64(length)}
	var source io.Reader = &f.frame
	if t&compressed != 0 {
		if length, err = binary.ReadUvarint(f); err == nil && f.decoder == nil {
			f.decoder, err = zstd.NewReader(&f.frame, zstd.WithDecoderConcurrency(1), zstd.WithDecoderLowmem(true),
				zstd.WithDecoderMaxWindow(windowBytes))
		}
		if source = f.decoder; err != nil {
			return nil, err
		}
	}
	if length > uint64(most) {
		return nil, fmt.Errorf("a frame expands to %d bytes and the limit is %d", length, most)
	}
	start := len(dst)
	dst = slices.Grow(dst, int(length))[:start+int(length)]
	if _, err := io.ReadFull(source, dst[start:]); err != nil {
		return nil, fmt.Errorf("reading a frame: %w", err)
	}
	if f.frame.N > 0 {
		return nil, errors.New("a frame is longer than what it expands to")
	}
	return dst, nil
}

func (f *inflater) close() {
	if f.decoder != nil {
		f.decoder.Close()
	}
}
