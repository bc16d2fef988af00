package core

// Verdict is a stage's decision on one message.
type Verdict uint8

// The verdicts.
const (
	Drop Verdict = iota
	Pass
)

// Stage is one step of a bridge's pipeline, such as a plugin. One goroutine uses it at a time.
type Stage interface {
	// Name identifies the stage in logs and in the reason kept with a message that is set aside.
	Name() string
	// Handle decides on m, which it must neither change nor keep. An error means that
	// no decision was reached; the stage must still be ready for the next message.
	Handle(m *Message) (Verdict, error)
}
