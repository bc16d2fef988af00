package edge

import (
	"errors"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/sluicemq/sluice/store"
	"github.com/sluicemq/sluice/store/pebblekv"
)

var errRunning = errors.New("the broker is running on it: stop it first, or look at a copy made by `sluice store backup`")

// VerifyStore reads all of a data folder and changes nothing. Damage is in the report, and is not an error.
func VerifyStore(dataDir string) (store.Report, error) { return inspect(dataDir, store.Visitor{}) }

// BackUpStore copies the store in a data folder, in use or not, to a new data folder, and verifies the copy.
func BackUpStore(dataDir, destination string) (store.Report, error) {
	if err := pebblekv.Backup(vfs.Default, dataDir, destination); err != nil {
		return store.Report{}, inDataFolder(dataDir, err)
	}
	return VerifyStore(destination)
}

func inspect(dataDir string, visit store.Visitor) (store.Report, error) {
	kv, err := pebblekv.OpenReader(vfs.Default, dataDir)
	if errors.Is(err, pebblekv.ErrLocked) {
		err = errRunning
	}
	if err != nil {
		return store.Report{}, inDataFolder(dataDir, err)
	}
	report, err := store.Inspect(kv, visit)
	var problems []string
	for _, fault := range kv.Faults {
		problems = append(problems, "the file "+fault.String())
	}
	if errors.Is(err, store.ErrDamaged) {
		problems, err = append(problems, "the messages cannot be read until a start has mended the store"), nil
	}
	report.ProblemCount += int64(len(problems))
	report.Problems = append(problems, report.Problems...)
	return report, inDataFolder(dataDir, errors.Join(err, kv.Close()))
}
