package engine

import (
	"cmp"
	"maps"
	"slices"
	"sync"

	"github.com/sluice-gitops/sluice/bus"
)

// lanes is one worker's view of a stage's backlog, by tenant. It says whose turn it is.
type lanes struct {
	mutex sync.Mutex
	// waiting holds the sequences of jobs that had not been delivered, in order. No lane is empty.
	waiting map[string][]uint64
	shares  map[string]share
	turns   uint64
	// seen is the sequence up to which jobs are known, and behind the backlog at the last delivery.
	seen, behind uint64
}

// share is what a tenant has had of this worker.
type share struct {
	running  int
	lastTurn uint64
}

func newLanes() *lanes { return &lanes{waiting: map[string][]uint64{}, shares: map[string]share{}} }

// crowded reports whether the order of the backlog matters, with so many slots free.
func (l *lanes) crowded(free int) bool {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return l.behind > uint64(free)
}

func (l *lanes) unseen() uint64 {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return l.seen + 1
}

func (l *lanes) add(job bus.Job) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	place, _ := slices.BinarySearch(l.waiting[job.Tenant], job.Sequence)
	l.waiting[job.Tenant] = slices.Insert(l.waiting[job.Tenant], place, job.Sequence)
	l.seen = max(l.seen, job.Sequence)
}

func (l *lanes) delivered(delivery *bus.Delivery) {
	l.reach(delivery.Sequence)
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.behind = delivery.Behind
}

// reach forgets the jobs up to sequence, which the queue has delivered.
func (l *lanes) reach(sequence uint64) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.seen = max(l.seen, sequence)
	for tenant, lane := range l.waiting {
		passed, _ := slices.BinarySearch(lane, sequence+1)
		l.shorten(tenant, passed)
	}
}

func (l *lanes) shorten(tenant string, by int) {
	if l.waiting[tenant] = l.waiting[tenant][by:]; len(l.waiting[tenant]) == 0 {
		delete(l.waiting, tenant)
	}
}

// pop removes the first job of the tenant that has the fewest running, and of those
// the one that has waited longest for a turn. It leaves the job that the queue delivers next.
func (l *lanes) pop() (sequence uint64, ok bool) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if len(l.waiting) == 0 {
		return 0, false
	}
	tenants := slices.Collect(maps.Keys(l.waiting))
	byAge := func(a, b string) int { return cmp.Compare(l.waiting[a][0], l.waiting[b][0]) }
	owed := slices.MinFunc(tenants, func(a, b string) int {
		return cmp.Or(cmp.Compare(l.shares[a].running, l.shares[b].running), cmp.Compare(l.shares[a].lastTurn, l.shares[b].lastTurn), byAge(a, b))
	})
	if owed == slices.MinFunc(tenants, byAge) {
		return 0, false
	}
	sequence = l.waiting[owed][0]
	l.shorten(owed, 1)
	return sequence, true
}

func (l *lanes) enter(tenant string) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.turns++
	l.shares[tenant] = share{running: l.shares[tenant].running + 1, lastTurn: l.turns}
}

func (l *lanes) leave(tenant string) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	share := l.shares[tenant]
	share.running--
	l.shares[tenant] = share
}
