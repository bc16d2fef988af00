package store

import (
	"cmp"
	"errors"
	"sync"
	"unsafe"
	"weak"
)

// chunkBytes is the size of the pieces of a large payload, before compression.
const chunkBytes = 128 << 10

func (b bodyRef) chunks() uint64 { return (b.size + chunkBytes - 1) / chunkBytes }

type body struct {
	ref     bodyRef
	payload []byte
}

// writeBody stores a payload in small batches ahead of the commit that refers to it, so that it is
// never copied whole. An intent key goes first and that commit deletes it: a body that still
// has one at the next start was cut off by a crash.
func (l *Log) writeBody(b body) error {
	var batch Batch
	var packed []byte
	batch.Set(key(kindIntent, b.ref.id), b.ref.appendTo(nil))
	for i := range b.ref.chunks() {
		packed = l.packer.encoder.EncodeAll(b.payload[i*chunkBytes:min((i+1)*chunkBytes, b.ref.size)], packed[:0])
		batch.Set(key(kindChunk, b.ref.id, i), packed)
		if err := l.kv.Write(&batch, false); err != nil {
			return err
		}
		l.space.wrote(batch.Size())
		batch.reset()
	}
	l.bodies.remember(b.ref.id, b.payload)
	return nil
}

var errBodySize = errors.New("its chunks do not add up")

// loadBody returns a large payload. Readers that want the same one at the same time share it.
func (l *Log) loadBody(ref bodyRef) ([]byte, error) {
	if payload := l.bodies.recall(ref); payload != nil {
		return payload, nil
	}
	payload := make([]byte, 0, ref.size)
	var chunk []byte
	var unpackErr error
	err := l.kv.Scan(key(kindChunk, ref.id), key(kindChunk, ref.id+1), func(_, packed []byte) bool {
		if chunk, unpackErr = l.packer.decoder.DecodeAll(packed, chunk[:0]); len(chunk) > cap(payload)-len(payload) {
			unpackErr = errBodySize
			return false
		}
		payload = append(payload, chunk...)
		return unpackErr == nil
	})
	if uint64(len(payload)) != ref.size {
		unpackErr = cmp.Or(unpackErr, errBodySize)
	}
	if err = cmp.Or(err, damaged("a large payload", unpackErr)); err != nil {
		return nil, err
	}
	l.bodies.remember(ref.id, payload)
	return payload, nil
}

// bodyCache finds large payloads that are still in memory for some other reason. It keeps none alive.
type bodyCache struct {
	mu     sync.Mutex
	recent [64]struct {
		id    uint64
		start weak.Pointer[byte]
	}
}

func (c *bodyCache) remember(id uint64, payload []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	at := &c.recent[id%uint64(len(c.recent))]
	at.id, at.start = id, weak.Make(&payload[0])
}

func (c *bodyCache) recall(ref bodyRef) []byte {
	c.mu.Lock()
	defer c.mu.Unlock()
	at := &c.recent[ref.id%uint64(len(c.recent))]
	if start := at.start.Value(); at.id == ref.id && start != nil {
		return unsafe.Slice(start, ref.size)
	}
	return nil
}
