package cli

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// ballastSize is how much the ballast raises the heap size at which the collector runs.
const ballastSize = 64 << 20

// checkoutGOGC does for a command's children what the ballast does for the command. Their limit of memory bounds it.
const checkoutGOGC = "200"

// tuneForOneRender prepares the process for a command that renders once and exits. It keeps
// a GC ballast until done is called, unless the user has tuned the collector.
func tuneForOneRender() (done func()) {
	if isTunedByUser() {
		return func() {}
	}
	// A small heap is collected far too often. The collector counts the ballast as live, and since
	// nothing touches it, it takes no memory. A higher GOGC would multiply the heap of a large render.
	ballast := make([]byte, ballastSize)
	return func() { runtime.KeepAlive(ballast) }
}

func isTunedByUser() bool { return os.Getenv("GOGC") != "" || os.Getenv("GOMEMLIMIT") != "" }

// By default a heap grows to twice what is live. That is cheap up to smallHeap, and too much in a container beyond it.
const (
	smallHeap     = 64 << 20
	smallHeapGOGC = 100
	largeHeapGOGC = 50
)

// gogcFor returns the percentage by which a heap may grow.
func gogcFor(live uint64) int {
	return int(max(smallHeapGOGC*smallHeap/max(live, smallHeap), largeHeapGOGC))
}

// tuneForServing sets GOGC after each collection from now on, unless the user has tuned the collector.
func tuneForServing() {
	if isTunedByUser() {
		return
	}
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(samples)
	debug.SetGCPercent(gogcFor(samples[0].Value.Uint64()))
	// The next collection frees this pointer. A value without pointers could share its block, and outlive that.
	runtime.AddCleanup(new(*byte), func(struct{}) { tuneForServing() }, struct{}{})
}
