package child

// ticket is a job's claim to a child.
type ticket struct {
	tenant string
	// large says that the job needs all slots but one.
	large bool
	// slow says that the job has run for so long that it no longer counts towards the cores.
	slow bool
	// admitted is closed when the job may start.
	admitted chan struct{}
}

// capacity is what the running jobs share. A slot is an equal part of the memory.
type capacity struct {
	slots int
	cores int
}

// next returns the index of the waiting job that may start now, or -1. It prefers the tenant with the
// fewest running jobs, and then the oldest job. The last slot is for a tenant that has none.
func (c capacity) next(running, waiting []*ticket) int {
	used := 0
	busy := 0
	byTenant := map[string]int{}
	for _, job := range running {
		used += c.slotsOf(job)
		byTenant[job.tenant]++
		if !job.slow {
			busy++
		}
	}
	if busy >= c.cores {
		return -1
	}
	best := -1
	largeWaits := false
	for i, job := range waiting {
		left := c.slots - used - c.slotsOf(job)
		takesLastSlot := left == 0 && byTenant[job.tenant] == 0
		fits := left > 0 || takesLastSlot
		// Small jobs would otherwise never leave room for a large one.
		yields := largeWaits && byTenant[job.tenant] > 0
		largeWaits = largeWaits || job.large
		isBetter := best < 0 || byTenant[job.tenant] < byTenant[waiting[best].tenant]
		if fits && !yields && isBetter {
			best = i
		}
	}
	return best
}

func (c capacity) slotsOf(job *ticket) int {
	if job.large {
		return c.slots - 1
	}
	return 1
}
