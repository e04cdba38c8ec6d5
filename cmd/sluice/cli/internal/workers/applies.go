package workers

// Applies are admitted by the memory that they need. Within fixed shares, an estimate decides. An apply can keep its
// share for minutes, while Helm waits for a pod or a cluster does not answer. So the others may also use what
// the heap is measured to have left.

import (
	"context"
	"runtime"
	"runtime/metrics"
	"slices"
	"sync"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"

	"github.com/sluice-gitops/sluice/internal/remote/child"
	"github.com/sluice-gitops/sluice/stages"
)

// The memory that an apply needs, for each byte of its objects as JSON, and of its chart.
const (
	memoryPerObjectByte  = 10
	memoryPerReleaseByte = 30
	memoryPerChartByte   = 4
)

const (
	// smallApply is the memory up to which an apply is not counted, and never waits.
	smallApply = 2 << 20
	// The fixed shares.
	memoryPerNamespace = 64 << 20
	memoryOfAllApplies = 128 << 20
	// The heap may take this part of the container's limit, or of leastMemoryLimit.
	heapPercent      = 25
	leastMemoryLimit = 1 << 30
	// measureInterval is how often the heap is measured while an apply waits.
	measureInterval = 2 * time.Second
	// settledAfter is how long an apply takes to allocate what it needs.
	settledAfter = 5 * time.Second
)

// memoryOf estimates what a job's apply needs. The stage reports a payload that cannot be read.
func memoryOf(ctx context.Context, job *stages.Job) int64 {
	if !stages.ObjectsSlot.IsSet(job.Payloads) {
		return 0
	}
	objects, _ := job.Payloads.Content.Get(ctx, stages.ObjectsSlot.Digest(job.Payloads))
	if job.Kind != helmv2.HelmReleaseKind {
		return memoryPerObjectByte * int64(len(objects))
	}
	memory := memoryPerReleaseByte * int64(len(objects))
	chart, _ := stages.ReadTree(ctx, job.Payloads)
	for _, file := range chart.Files {
		memory += memoryPerChartByte * file.Size
	}
	return memory
}

// applyTicket is an apply's claim to memory.
type applyTicket struct {
	namespace string
	memory    int64
	// admitted is closed when the apply may start, and since is when that was.
	admitted chan struct{}
	since    time.Time
	// borrowing is set while an admitted apply waits for the memory of the renders.
	borrowing bool
}

// share is at most a namespace's whole share, so that an apply of any size gets a turn.
func (t *applyTicket) share() int64 { return min(t.memory, memoryPerNamespace) }

// nextApply returns the index of the waiting apply that may start now, or -1. Room is what the heap has left.
// It prefers the namespace that has the least running, and then the oldest apply.
func nextApply(running, waiting []*applyTicket, room int64) int {
	var all int64
	byNamespace := map[string]int64{}
	for _, apply := range running {
		all += apply.share()
		byNamespace[apply.namespace] += apply.share()
	}
	best := -1
	for i, apply := range waiting {
		own := byNamespace[apply.namespace]
		fitsShares := own+apply.share() <= memoryPerNamespace && all+apply.share() <= memoryOfAllApplies
		needed := apply.share()
		if own > 0 {
			needed = apply.memory + memoryPerNamespace // a share stays for a namespace that has nothing running
		}
		fits := fitsShares || needed <= room
		isBetter := best < 0 || own < byNamespace[waiting[best].namespace]
		if fits && isBetter {
			best = i
		}
	}
	return best
}

// applyQueue admits the applies of one process.
type applyQueue struct {
	// measureRoom returns how far the heap may still grow.
	measureRoom func() int64
	// renders lend their memory to an apply that needs more than a share. It is nil if the process has no children.
	renders *child.Pool

	mutex     sync.Mutex
	running   []*applyTicket
	waiting   []*applyTicket
	measuring bool
}

// newApplyQueue takes the limit of the process's container, or 0.
func newApplyQueue(memoryLimit int64, renders *child.Pool) *applyQueue {
	maxHeap := max(memoryLimit, leastMemoryLimit) / 100 * heapPercent
	return &applyQueue{measureRoom: func() int64 { return maxHeap - liveHeap() }, renders: renders}
}

func liveHeap() int64 {
	runtime.GC() // the last collection of an idle process may be minutes old
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(samples)
	return int64(samples[0].Value.Uint64())
}

// limit returns a stage whose large jobs wait in the queue.
func (q *applyQueue) limit(apply stages.Stage) stages.Stage {
	return stages.Func(func(ctx context.Context, job *stages.Job) (stages.Result, error) {
		ticket := &applyTicket{namespace: job.Namespace, memory: memoryOf(ctx, job), admitted: make(chan struct{})}
		if ticket.memory <= smallApply {
			return apply.Run(ctx, job)
		}
		q.enter(ticket)
		defer q.leave(ticket)
		select {
		case <-ticket.admitted:
		case <-ctx.Done():
			return stages.Result{}, ctx.Err()
		}
		if ticket.memory > memoryPerNamespace && q.renders != nil {
			giveBack := q.borrow(ctx, ticket)
			defer giveBack()
		}
		return apply.Run(ctx, job)
	})
}

// borrow waits for the memory of the renders. Meanwhile the apply does not show in the heap.
func (q *applyQueue) borrow(ctx context.Context, ticket *applyTicket) (giveBack func()) {
	q.mutex.Lock()
	ticket.borrowing = true
	q.mutex.Unlock()
	giveBack = q.renders.Borrow(ctx, ticket.namespace)
	q.mutex.Lock()
	defer q.mutex.Unlock()
	ticket.borrowing = false
	ticket.since = time.Now()
	return giveBack
}

func (q *applyQueue) enter(ticket *applyTicket) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	q.waiting = append(q.waiting, ticket)
	q.admit(0)
}

func (q *applyQueue) leave(ticket *applyTicket) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	isTicket := func(other *applyTicket) bool { return other == ticket }
	q.waiting = slices.DeleteFunc(q.waiting, isTicket)
	q.running = slices.DeleteFunc(q.running, isTicket)
	q.admit(0)
}

// admitByHeap admits what fits in the heap, beside the applies that are too new to show in it.
func (q *applyQueue) admitByHeap() {
	settled := time.Now().Add(-settledAfter)
	room := q.measureRoom()
	q.mutex.Lock()
	defer q.mutex.Unlock()
	for _, apply := range q.running {
		if apply.borrowing || apply.since.After(settled) {
			room -= apply.memory
		}
	}
	q.measuring = false
	q.admit(room)
}

// admit starts every apply that may start. The lock is held.
func (q *applyQueue) admit(room int64) {
	for i := nextApply(q.running, q.waiting, room); i >= 0; i = nextApply(q.running, q.waiting, room) {
		apply := q.waiting[i]
		room -= apply.memory
		apply.since = time.Now()
		close(apply.admitted)
		q.running = append(q.running, apply)
		q.waiting = slices.Delete(q.waiting, i, i+1)
	}
	if len(q.waiting) > 0 && !q.measuring {
		q.measuring = true
		time.AfterFunc(measureInterval, q.admitByHeap)
	}
}
