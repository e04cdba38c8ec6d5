package audit

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/store"
)

// link is an event of a chain. One that cannot be read has only a sequence, and its problem.
type link struct {
	store.Entry
	unreadable *Problem
}

// walk checks that each of an object's events follows the one before.
type walk struct {
	Chain
	problems []Problem
	// sound are the events that belong to the chain, without the leftovers of dropped runs.
	sound []store.Entry

	links []link
	// tip is the newest event so far, or else the checkpoint as one. It is nil after an unreadable one.
	tip *store.Entry
	// anchor is what the run after the tip's would have for its anchor, if the tip's run was quiet.
	anchor string
	// repeats says that the tip's run may be quiet, which only the next run's anchor tells.
	repeats bool
	// loose marks the events of sound that nothing links to.
	loose []bool
}

// walkChain checks links. The first must follow from, which may have no digest.
func walkChain(object bus.Key, from string, links []link) *walk {
	w := &walk{Chain: Chain{Object: object}, links: links, tip: &store.Entry{Digest: from, Event: store.Event{Next: store.End}}}
	for i := 0; i < len(links); i++ {
		if links[i].unreadable != nil {
			w.problems, w.tip = append(w.problems, *links[i].unreadable), nil
			continue
		}
		i += w.leftovers(links[i:])
		w.step(links[i:])
	}
	return w
}

// step takes the first of links.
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
		for i := len(w.sound) - 1; i >= 0 && w.sound[i].Digest != entry.Anchor && !w.loose[i]; i-- {
			w.loose[i] = true
			w.Loose++
		}
	default:
		w.problems = append(w.problems, w.diagnose(entry))
	}
	if entry.Stage == store.Start {
		w.Runs++
		w.anchor, w.repeats = cmp.Or(entry.Anchor, entry.Previous), entry.Reason == store.IntervalReason || entry.Reason == store.RetryReason
	}
	if w.LastingHead = w.anchor; entry.Ended() && !w.repeats {
		w.LastingHead = entry.Digest
	}
	w.tip, w.sound, w.loose = &entry, append(w.sound, entry), append(w.loose, false)
	w.Events, w.Head = len(w.sound), entry.Digest
}

// anchored reports whether only quiet runs can have been between the tip and the start of links.
func (w *walk) anchored(links []link) bool {
	entry := links[0]
	return entry.Stage == store.Start && entry.Anchor != "" && w.tip.Ended() &&
		(entry.Anchor == w.tip.Digest || entry.Anchor == w.anchor && w.outlasts(links))
}

// outlasts reports whether retention had cause to keep the tip's quiet run, and
// drop later ones: it got further than the next that is kept. Otherwise the
// oldest go first, and the next run's anchor is no excuse for a broken link.
func (w *walk) outlasts(links []link) bool {
	passes := func(entry store.Entry, run string, stage stages.Name) bool {
		return entry.Run == run && entry.Stage == string(stage) && entry.Outcome == store.Succeeded
	}
	for _, stage := range []stages.Name{stages.Fetch, stages.PostBuild, stages.Apply} {
		if slices.ContainsFunc(w.sound, func(entry store.Entry) bool { return passes(entry, w.tip.Run, stage) }) &&
			!slices.ContainsFunc(links, func(l link) bool { return passes(l.Entry, links[0].Run, stage) }) {
			return true
		}
	}
	return false
}

// leftovers counts the events at the front of links that are the end of a quiet
// run whose dropping was interrupted.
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
