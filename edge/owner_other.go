//go:build !unix

package edge

// checkOwner has nothing to do where new files inherit their folder's permissions.
func checkOwner(string) error { return nil }
