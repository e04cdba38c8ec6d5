package cli

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// ballastSize is how much the ballast raises the heap size at which the collector runs.
const ballastSize = 64 << 20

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

// checkoutGOGC is the percentage by which a large heap may grow in a command's child.
const checkoutGOGC = 200

// childGOGCFor does for a command's children what the ballast does for the command. A ballast would count
// towards their limit of memory, which bounds this too.
func childGOGCFor(live uint64) int {
	return int(max(100*ballastSize/max(live, minLive), checkoutGOGC))
}

// minLive is about what the packages of a new process keep alive.
const minLive = 8 << 20

func isTunedByUser() bool { return os.Getenv("GOGC") != "" || os.Getenv("GOMEMLIMIT") != "" }

// By default a heap grows to twice what is live. That is cheap up to smallHeap, and too much in a container beyond it.
const (
	smallHeap     = 32 << 20
	smallHeapGOGC = 100
	largeHeapGOGC = 50
)

// gogcFor returns the percentage by which a heap may grow.
func gogcFor(live uint64) int {
	return int(max(smallHeapGOGC*smallHeap/max(live, smallHeap), largeHeapGOGC))
}

// tuneForServing prepares the process to run for long.
func tuneForServing() { keepTuning(gogcFor) }

// keepTuning sets GOGC after each collection from now on, unless the user has tuned the collector.
func keepTuning(percentFor func(live uint64) int) {
	if isTunedByUser() {
		return
	}
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(samples)
	debug.SetGCPercent(percentFor(samples[0].Value.Uint64()))
	// The next collection frees this pointer. A value without pointers could share its block, and outlive that.
	runtime.AddCleanup(new(*byte), func(struct{}) { keepTuning(percentFor) }, struct{}{})
}
