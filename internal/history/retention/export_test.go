package retention

// HeldRuns counts the runs that the keeper has in memory.
func (k *Keeper) HeldRuns() (runs int) {
	for _, c := range k.chains {
		runs += len(c.runs)
	}
	return runs
}
