package audit

import (
	"slices"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/store"
)

// walkFrom checks the events that retention keeps, given its checkpoint. Any other
// event up to the checkpoint is about to be dropped.
func walkFrom(checkpoint store.Checkpoint, object bus.Key, links []link) *walk {
	cut := slices.IndexFunc(links, func(l link) bool { return l.Sequence > checkpoint.Sequence })
	if cut < 0 {
		cut = len(links)
	}
	from := checkpoint.Digest
	if checkpoint.Final && cut < len(links) && links[cut].Previous == "" {
		from = ""
	}
	w := walkChain(object, from, links[cut:])
	for _, kept := range slices.Backward(checkpoint.Kept) {
		alone := walkKept(object, kept, links[:cut])
		w.intact = append(alone.intact, w.intact...)
		w.loose = append(alone.loose, w.loose...)
		w.problems = append(alone.problems, w.problems...)
		w.Runs += alone.Runs
		w.Events = len(w.intact)
	}
	return w
}

// walkKept checks a run that was kept from before the checkpoint. The checkpoint has the digest of the run's last event.
func walkKept(object bus.Key, kept store.KeptRun, before []link) *walk {
	links := slices.DeleteFunc(slices.Clone(before), func(l link) bool { return l.Run != kept.Run })
	if len(links) == 0 {
		return &walk{problems: []Problem{{Kind: Missing, Object: object, Run: kept.Run, Message: "retention keeps the run " + kept.Run + ", and it is gone"}}}
	}
	first := links[0].Entry
	last := links[len(links)-1].Entry
	w := walkChain(object, first.Previous, links)
	if first.Stage != store.Start {
		w.problems = append(w.problems, problemAt(AlteredOrMissing, first, "the start of the run %s was altered or is gone, before %s", kept.Run, describe(first)))
	}
	if last.Digest != kept.Digest {
		w.problems = append(w.problems, problemAt(AlteredOrMissing, last, "%s is not the end that retention's checkpoint has for the run %s", describe(last), kept.Run))
	}
	return w
}

// matchHeads compares the chain with heads, and adds the heads that it finds to foundHeads. The checkpoint counts
// as an event of the chain.
func (w *walk) matchHeads(heads Heads, checkpoint string, foundHeads map[string]bool) {
	if heads.contains(w.Object, checkpoint) {
		foundHeads[checkpoint] = true
	}
	linked := 0
	for i, entry := range w.intact {
		if !w.loose[i] {
			linked++
		}
		if heads.contains(w.Object, entry.Digest) {
			w.Vouched = linked
			foundHeads[entry.Digest] = true
		}
	}
	head := heads.Of[w.Object]
	if head == "" || foundHeads[head] {
		return
	}
	problem := Problem{Kind: Missing, Object: w.Object, Message: "the cluster has the head " + head + ", and there are no events"}
	if len(w.intact) > 0 {
		last := w.intact[len(w.intact)-1]
		problem = problemAt(AlteredOrMissing, last, "no event has the cluster's head %s: the chain ends with %s, so its end was cut off or altered", head, describe(last))
	}
	w.problems = append(w.problems, problem)
}
