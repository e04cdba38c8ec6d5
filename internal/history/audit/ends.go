package audit

import (
	"slices"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/store"
)

// walkFrom checks the events that retention keeps, given its checkpoint. Others
// up to the checkpoint are on their way out.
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
		w.sound, w.loose, w.problems = append(alone.sound, w.sound...), append(alone.loose, w.loose...), append(alone.problems, w.problems...)
		w.Runs, w.Events = w.Runs+alone.Runs, len(w.sound)
	}
	return w
}

// walkKept checks a run that stands alone before the checkpoint, which has the digest of its end.
func walkKept(object bus.Key, kept store.KeptRun, before []link) *walk {
	links := slices.DeleteFunc(slices.Clone(before), func(l link) bool { return l.Run != kept.Run })
	if len(links) == 0 {
		return &walk{problems: []Problem{{Kind: Missing, Object: object, Run: kept.Run, Message: "retention keeps the run " + kept.Run + ", and it is gone"}}}
	}
	first, last := links[0].Entry, links[len(links)-1].Entry
	w := walkChain(object, first.Previous, links)
	if first.Stage != store.Start {
		w.problems = append(w.problems, problemAt(AlteredOrMissing, first, "the start of the run %s was altered or is gone, before %s", kept.Run, describe(first)))
	}
	if last.Digest != kept.Digest {
		w.problems = append(w.problems, problemAt(AlteredOrMissing, last, "%s is not the end that retention's checkpoint has for the run %s", describe(last), kept.Run))
	}
	return w
}

// vouch compares the chain with heads, and notes in met those that it has. The
// checkpoint counts as one of its events.
func (w *walk) vouch(heads Heads, checkpoint string, met map[string]bool) {
	if heads.name(w.Object, checkpoint) {
		met[checkpoint] = true
	}
	linked := 0
	for i, entry := range w.sound {
		if !w.loose[i] {
			linked++
		}
		if heads.name(w.Object, entry.Digest) {
			w.Vouched, met[entry.Digest] = linked, true
		}
	}
	head := heads.Of[w.Object]
	if head == "" || met[head] {
		return
	}
	problem := Problem{Kind: Missing, Object: w.Object, Message: "the cluster has the head " + head + ", and there are no events"}
	if len(w.sound) > 0 {
		last := w.sound[len(w.sound)-1]
		problem = problemAt(AlteredOrMissing, last, "no event has the cluster's head %s: the chain ends with %s, so its end was cut off or altered", head, describe(last))
	}
	w.problems = append(w.problems, problem)
}
