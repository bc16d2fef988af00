package pebblekv

import (
	"fmt"
	"math/bits"
	"strconv"
	"strings"
	"sync"
)

// A witness is an empty file whose name says how much of a manifest or write-ahead log has been
// synced. Without one, a log that has lost its end, or is gone, looks just like one that a power cut
// interrupted. It is named after the sync and is not synced itself, so it may say too little but never too much.
const witnessPrefix = "synced."

func witnessName(file string, length int64) string {
	return fmt.Sprintf("%s%d.%s", witnessPrefix, length, file)
}

func parseWitness(name string) (file string, length int64, ok bool) {
	rest, ok := strings.CutPrefix(name, witnessPrefix)
	digits, file, _ := strings.Cut(rest, ".")
	length, err := strconv.ParseInt(digits, 10, 64)
	return file, length, ok && err == nil
}

// worthWitnessing picks a handful of a write-ahead log's syncs, however many it has.
func worthWitnessing(syncs uint) bool { return syncs == 1 || syncs >= 16 && bits.OnesCount(syncs) == 1 }

// witnesses are those that one engine has made. Calls for any one file do not overlap.
type witnesses struct {
	folder folder
	names  sync.Map // by the name of the file witnessed
}

func (w *witnesses) record(file string, length int64) error {
	name := witnessName(file, length)
	switch old, found := w.names.Swap(file, name); {
	case !found:
		return w.folder.touch(name)
	case old != name:
		if err := w.folder.rename(old.(string), name); !isMissing(err) {
			return err
		}
		return w.folder.touch(name)
	}
	return nil
}

func (w *witnesses) dismiss(file string) error {
	if name, found := w.names.LoadAndDelete(file); found {
		return w.folder.remove(name.(string))
	}
	return nil
}
