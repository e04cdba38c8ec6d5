package engine

import (
	"cmp"
	"maps"
	"slices"
	"sync"

	"github.com/sluice-gitops/sluice/bus"
)

// scheduler is one worker's view of a stage's backlog, by tenant. It decides which tenant goes next.
type scheduler struct {
	mutex sync.Mutex
	// waiting has the sequences of each tenant's undelivered jobs, in order. No list is empty.
	waiting map[string][]uint64
	usage   map[string]tenantUsage
	turns   uint64
	// seen is the sequence up to which all jobs are known.
	seen uint64
	// lastPopped is the highest sequence that has been picked to run out of turn.
	lastPopped uint64
	// backlog is the length of the backlog at the last delivery.
	backlog uint64
}

// tenantUsage is a tenant's use of this worker.
type tenantUsage struct {
	running  int
	lastTurn uint64
}

func newScheduler() *scheduler {
	return &scheduler{waiting: map[string][]uint64{}, usage: map[string]tenantUsage{}}
}

// hasBacklog reports whether more jobs wait than the worker has free slots. Only then does their order matter.
func (s *scheduler) hasBacklog(free int) bool {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.backlog > uint64(free)
}

func (s *scheduler) hasStarved() bool {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for tenant := range s.waiting {
		if s.usage[tenant].running == 0 {
			return true
		}
	}
	return false
}

func (s *scheduler) nextUnseen() uint64 {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.seen + 1
}

// sawThrough records that the log has no unknown job up to sequence.
func (s *scheduler) sawThrough(sequence uint64) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.seen = max(s.seen, sequence)
}

func (s *scheduler) add(job bus.Job) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	place, _ := slices.BinarySearch(s.waiting[job.Tenant], job.Sequence)
	s.waiting[job.Tenant] = slices.Insert(s.waiting[job.Tenant], place, job.Sequence)
	s.seen = max(s.seen, job.Sequence)
}

func (s *scheduler) delivered(delivery *bus.Delivery) {
	s.forgetThrough(delivery.Sequence)
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.backlog = delivery.Behind
}

// forgetThrough forgets the jobs up to sequence, which the queue has delivered.
func (s *scheduler) forgetThrough(sequence uint64) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.seen = max(s.seen, sequence)
	for tenant, sequences := range s.waiting {
		passed, _ := slices.BinarySearch(sequences, sequence+1)
		s.dropFirst(tenant, passed)
	}
}

func (s *scheduler) dropFirst(tenant string, count int) {
	s.waiting[tenant] = s.waiting[tenant][count:]
	if len(s.waiting[tenant]) == 0 {
		delete(s.waiting, tenant)
	}
}

// pop removes and returns the next job to run out of turn. That is the first job of the tenant with
// the fewest running jobs, or on a tie the tenant whose last turn is oldest. It reports false if the
// queue would deliver that job next anyway.
func (s *scheduler) pop() (sequence uint64, ok bool) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if len(s.waiting) == 0 {
		return 0, false
	}
	tenants := slices.Collect(maps.Keys(s.waiting))
	byAge := func(a, b string) int { return cmp.Compare(s.waiting[a][0], s.waiting[b][0]) }
	next := slices.MinFunc(tenants, func(a, b string) int {
		return cmp.Or(
			cmp.Compare(s.usage[a].running, s.usage[b].running),
			cmp.Compare(s.usage[a].lastTurn, s.usage[b].lastTurn),
			byAge(a, b),
		)
	})
	if next == slices.MinFunc(tenants, byAge) {
		return 0, false
	}
	sequence = s.waiting[next][0]
	s.dropFirst(next, 1)
	s.lastPopped = max(s.lastPopped, sequence)
	return sequence, true
}

// mayHaveTaken reports whether this worker may have taken a job out of turn.
func (s *scheduler) mayHaveTaken(sequence uint64) bool {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return sequence <= s.lastPopped
}

func (s *scheduler) jobStarted(tenant string) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.turns++
	s.usage[tenant] = tenantUsage{running: s.usage[tenant].running + 1, lastTurn: s.turns}
}

func (s *scheduler) jobEnded(tenant string) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	usage := s.usage[tenant]
	usage.running--
	s.usage[tenant] = usage
}
