package cli

import (
	"os"
	"runtime"
)

// ballastSize is how much the ballast raises the heap size at which the collector runs.
const ballastSize = 64 << 20

// checkoutGOGC does for a command's children what the ballast does for the command. Their limit of memory bounds it.
const checkoutGOGC = "200"

// tuneForOneRender prepares the process for a command that renders once and exits. It keeps
// a GC ballast until done is called, unless the user has tuned the collector.
func tuneForOneRender() (done func()) {
	if os.Getenv("GOGC") != "" || os.Getenv("GOMEMLIMIT") != "" {
		return func() {}
	}
	// A small heap is collected far too often. The collector counts the ballast as live, and since
	// nothing touches it, it takes no memory. A higher GOGC would multiply the heap of a large render.
	ballast := make([]byte, ballastSize)
	return func() { runtime.KeepAlive(ballast) }
}
