package cli

import (
	"os"
	"runtime"

	"github.com/sluice-gitops/sluice/stages/kit/schemalock"
)

// ballastSize is how much more garbage a command may leave between two collections.
const ballastSize = 128 << 20

// hurry readies the process for a command that renders once and exits.
func hurry() (done func()) {
	go func() { schemalock.Share()() }() // the first build would wait for the schema's parse
	if os.Getenv("GOGC") != "" || os.Getenv("GOMEMLIMIT") != "" {
		return func() {}
	}
	// A small heap is collected far too often. The collector counts the ballast as live, and since
	// nothing touches it, it takes no memory. A higher GOGC would multiply the heap of a large render.
	ballast := make([]byte, ballastSize)
	return func() { runtime.KeepAlive(ballast) }
}
