//go:build !linux

package bus

// allocate does nothing: only Linux has reserves.
func allocate(string, int64) {}
