package audit

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/internal/history/retention"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/store"
)

// link is an event of a chain. An unreadable event has only a sequence and a problem.
type link struct {
	store.Entry
	unreadable *Problem
}

// walk checks that each of an object's events follows the previous event.
type walk struct {
	Chain
	problems []Problem
	// intact are the events that belong to the chain, without the leftovers of dropped runs.
	intact []store.Entry

	links []link
	// tip is the newest event so far, and starts as the checkpoint. It is nil after an unreadable event.
	tip *store.Entry
	// anchor is the anchor that the next run has if the tip's run was quiet.
	anchor string
	// mayBeQuiet is set if the tip's run is an interval or a retry. Only the next run's anchor shows whether it was quiet.
	mayBeQuiet bool
	// loose says for each event of intact whether no later event links to it.
	loose []bool
}

// walkChain checks links. The first must follow the digest from, which is empty at the start of a chain.
func walkChain(object bus.Key, from string, links []link) *walk {
	w := &walk{Chain: Chain{Object: object}, links: links, tip: &store.Entry{Digest: from, Event: store.Event{Next: store.End}}}
	for i := 0; i < len(links); i++ {
		if links[i].unreadable != nil {
			w.problems = append(w.problems, *links[i].unreadable)
			w.tip = nil
			continue
		}
		i += w.leftovers(links[i:])
		w.step(links[i:])
	}
	return w
}

// step checks the first of links, and makes it the tip.
func (w *walk) step(links []link) {
	entry := links[0].Entry
	switch {
	case entry.Object != w.Object:
		problem := problemAt(Altered, entry, "event %d is in the chain of %s, and says that it is of %s", entry.Sequence, w.Object, entry.Object)
		problem.Object = w.Object
		w.problems = append(w.problems, problem)
	case w.tip == nil:
	case entry.Previous == w.tip.Digest:
		if w.tip.Stage == store.Start && entry.Run != w.tip.Run {
			w.problems = append(w.problems, problemAt(Reordered, *w.tip, "event %d starts the run %s, so it has been moved", w.tip.Sequence, entry.Run))
		}
	case w.anchored(links):
		for i := len(w.intact) - 1; i >= 0 && w.intact[i].Digest != entry.Anchor && !w.loose[i]; i-- {
			w.loose[i] = true
			w.Loose++
		}
	default:
		w.problems = append(w.problems, w.diagnose(entry))
	}
	if entry.Stage == store.Start {
		w.Runs++
		w.anchor = cmp.Or(entry.Anchor, entry.Previous)
		w.mayBeQuiet = entry.Reason == store.IntervalReason || entry.Reason == store.RetryReason
	}
	w.LastingHead = w.anchor
	if entry.Ended() && !w.mayBeQuiet {
		w.LastingHead = entry.Digest
	}
	w.tip = &entry
	w.intact = append(w.intact, entry)
	w.loose = append(w.loose, false)
	w.Events = len(w.intact)
	w.Head = entry.Digest
}

// anchored reports whether only quiet runs can have been between the tip and the start of links.
func (w *walk) anchored(links []link) bool {
	entry := links[0]
	if entry.Stage != store.Start || entry.Anchor == "" || !w.tip.Ended() {
		return false
	}
	if entry.Anchor == w.tip.Digest {
		return true
	}
	return entry.Anchor == w.anchor && w.tipWasPinned(links)
}

// tipWasPinned reports whether retention had a reason to keep the tip's quiet run while it dropped later
// runs: the tip's run passed a milestone that the next kept run did not. Otherwise retention drops the
// oldest quiet run first, and the next run's anchor does not explain a broken link.
func (w *walk) tipWasPinned(links []link) bool {
	passes := func(entry store.Entry, run string, stage stages.Name) bool {
		return entry.Run == run && entry.Stage == string(stage) && entry.Outcome == store.Succeeded
	}
	for _, stage := range retention.Milestones() {
		if slices.ContainsFunc(w.intact, func(entry store.Entry) bool { return passes(entry, w.tip.Run, stage) }) &&
			!slices.ContainsFunc(links, func(l link) bool { return passes(l.Entry, links[0].Run, stage) }) {
			return true
		}
	}
	return false
}

// leftovers counts the events at the front of links that remain of a quiet run after an
// interrupted trim.
func (w *walk) leftovers(links []link) int {
	if w.tip == nil || !w.tip.Ended() {
		return 0
	}
	n := slices.IndexFunc(links, func(l link) bool { return l.Stage == store.Start || l.unreadable != nil })
	if n <= 0 || !links[n-1].Ended() || !w.anchored(links[n:]) {
		return 0
	}
	for i := 1; i < n; i++ {
		if links[i].Previous != links[i-1].Digest && !links[i-1].Ended() {
			return 0
		}
	}
	return n
}

// diagnose says why entry does not follow the tip.
func (w *walk) diagnose(entry store.Entry) Problem {
	tip := *w.tip
	if i := slices.IndexFunc(w.links, func(l link) bool { return entry.Previous != "" && l.Digest == entry.Previous }); i >= 0 {
		return problemAt(Reordered, entry, "%s was written after %s, and stands %s", describe(entry), describe(w.links[i].Entry), after(tip))
	}
	switch {
	case tip.Sequence == 0 && tip.Digest == "":
		return problemAt(Missing, entry, "the events before %s are gone, and retention left no checkpoint", describe(entry))
	case tip.Sequence == 0:
		return problemAt(Missing, entry, "the events between retention's checkpoint and %s are gone", describe(entry))
	case tip.Ended() && entry.Stage == store.Start:
		return problemAt(AlteredOrMissing, entry, "%s does not follow %s: that was altered, or runs between them are gone", describe(entry), describe(tip))
	case tip.Ended():
		return problemAt(Missing, entry, "the start of the run %s is gone, before %s", entry.Run, describe(entry))
	case tip.Next == entry.Stage:
		return problemAt(Altered, tip, "%s is not what %s was written after", describe(tip), describe(entry))
	}
	problem := problemAt(Missing, entry, "the event of the stage %s is gone, between %s and %s", tip.Next, describe(tip), describe(entry))
	problem.Run = tip.Run
	return problem
}

func describe(entry store.Entry) string {
	return fmt.Sprintf("event %d (%s)", entry.Sequence, entry.Stage)
}

func after(tip store.Entry) string {
	if tip.Sequence == 0 {
		return "first"
	}
	return "after " + describe(tip)
}
