package drift

import (
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

const (
	// freeRepairs of one object come at once. One more within fightWindow is a fight.
	freeRepairs = 3
	fightWindow = 10 * time.Minute
	// The pauses of a fight double from the first to the last.
	firstPause = 2 * time.Second
	lastPause  = 5 * time.Minute
)

// repairs has, for each object, how often it was repaired with no long rest between.
type repairs map[string]repairSeries

type repairSeries struct {
	count int
	last  time.Time
	drift Drift
	// run is the sequence of the first event of the run that was last started for the object.
	run uint64
}

func (s repairSeries) pause() time.Duration {
	if s.count < freeRepairs {
		return 0
	}
	return min(firstPause<<min(s.count-freeRepairs, 10), lastPause)
}

// Pause returns how long to wait before the drifts are repaired. One object
// that is due takes the rest along.
func (w *Watcher) Pause(name types.NamespacedName, drifts []Drift) time.Duration {
	w.mu.Lock()
	defer w.mu.Unlock()
	o := w.owners[name]
	now := time.Now()
	if o == nil {
		return 0
	}
	o.expire(now)
	wait := lastPause
	for _, drift := range drifts {
		s := o.repairs[drift.Object]
		wait = min(wait, s.last.Add(s.pause()).Sub(now))
	}
	return max(wait, 0)
}

// Repairing notes that a run has started for the drifts, with an event of that sequence.
func (w *Watcher) Repairing(name types.NamespacedName, drifts []Drift, run uint64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	o := w.owners[name]
	for _, drift := range drifts {
		drift.forget()
		if o == nil {
			continue
		}
		count := o.repairs[drift.Object].count
		isHandedOn := drift.seen != nil && drift.seen == o.repairs[drift.Object].drift.seen
		if !isHandedOn {
			count++
		}
		o.repairs[drift.Object] = repairSeries{count: count, last: time.Now(), drift: drift, run: run}
	}
}

// Unrepaired returns the drifts that were left to a run which started after the sequence. The caller knows
// that no such run has applied anything, as when its render has failed.
func (w *Watcher) Unrepaired(name types.NamespacedName, after uint64) (drifts []Drift) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if o := w.owners[name]; o != nil {
		for _, series := range o.repairs {
			if series.run > after {
				drifts = append(drifts, series.drift)
			}
		}
	}
	return drifts
}

func (o *owner) expire(now time.Time) {
	maps.DeleteFunc(o.repairs, func(_ string, s repairSeries) bool { return now.Sub(s.last) > fightWindow })
}

// Fights returns the last drift of each object that keeps being changed back.
func (w *Watcher) Fights(name types.NamespacedName) (fights []Drift) {
	w.mu.Lock()
	defer w.mu.Unlock()
	o := w.owners[name]
	if o == nil {
		return nil
	}
	o.expire(time.Now())
	for _, object := range slices.Sorted(maps.Keys(o.repairs)) {
		if o.repairs[object].count > freeRepairs {
			fights = append(fights, o.repairs[object].drift)
		}
	}
	return fights
}
