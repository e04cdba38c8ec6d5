package cli

import (
	"os"
	"runtime"

	"github.com/sluice-gitops/sluice/stages/kit/schemalock"
)

// ballastSize is how much the ballast raises the heap size at which the collector runs.
const ballastSize = 128 << 20

// tuneForOneRender prepares the process for a command that renders once and exits. It starts to parse
// the OpenAPI schema, and keeps a GC ballast until done is called, unless the user has tuned the collector.
func tuneForOneRender() (done func()) {
	go func() { schemalock.Share()() }() // otherwise the first build waits for it
	if os.Getenv("GOGC") != "" || os.Getenv("GOMEMLIMIT") != "" {
		return func() {}
	}
	// A small heap is collected far too often. The collector counts the ballast as live, and since
	// nothing touches it, it takes no memory. A higher GOGC would multiply the heap of a large render.
	ballast := make([]byte, ballastSize)
	return func() { runtime.KeepAlive(ballast) }
}
