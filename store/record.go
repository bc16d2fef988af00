package store

import (
	"fmt"

	"github.com/sluicemq/sluice/core"
	"github.com/sluicemq/sluice/core/pack"
)

// decodeRecord fills m with slices of record. If the result is not zero, it stands for the payload.
func decodeRecord(record []byte, m *core.Message) (pack.Body, error) {
	body, err := pack.DecodeRecord(record, m)
	return body, damaged("a message", err)
}

// recordSize is what a message counts for in a backlog.
func recordSize(record []byte) int64 { return int64(len(record)) + int64(pack.BodyOf(record).Size) }

func damaged(what string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: %s: %w", ErrDamaged, what, err)
}
