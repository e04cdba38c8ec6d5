package history

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/internal/provenance/diff"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
	"github.com/sluice-gitops/sluice/store"
)

// maxSuspects bounds the objects that are compared for one failure.
const maxSuspects = 50

// Suspects returns how the run with the event last differs from the run healthy, or from nothing for "". The objects that its
// error names come first. If the render itself has failed, the one suspect is the place of the error, which may be empty.
func (h *History) Suspects(ctx context.Context, healthy string, last store.Entry, errorAt string) ([]Change, error) {
	after, err := h.read(ctx, last)
	if err != nil {
		return nil, err
	}
	if healthy == "" {
		return creationsOf(after), after.Err()
	}
	before, err := h.rendered(ctx, healthy)
	if err != nil {
		return nil, err
	}
	tracer, err := h.newCommitTracer(ctx, before, after)
	if err != nil {
		return nil, err
	}
	if !after.Complete() {
		return suspectOfError(tracer, errorAt), nil
	}
	var suspects []Change
	prunes := after.IsRelease() || after.Spec.Kustomization.Prune
	for _, object := range differingObjects(before, after) {
		was := before.objects[object]
		is := after.objects[object]
		change := Change{Object: cmp.Or(is, was).Name(), Action: diff.Update}
		switch {
		case was == nil:
			change.Action = diff.Create
		case is == nil && prunes && !diff.IsKept(was):
			change.Action = diff.Prune
		case is == nil:
			change.Action = diff.Orphan
		}
		change.Attribution, _ = diff.Attribute(after.Run, was, is, diff.Focus{})
		tracer.trace(object, &change.Attribution)
		if is != nil && !object.Live {
			change = underMarker(change, is.SkippedBy(was != nil))
		}
		suspects = append(suspects, change)
	}
	return suspects, after.Err()
}

func creationsOf(run *record) (changes []Change) {
	rendered := run.Rendered()
	for _, object := range rendered[:min(len(rendered), maxSuspects)] {
		change := Change{Object: object.Name(), Action: diff.Create}
		change.Attribution, _ = diff.Attribute(run.Run, nil, object, diff.Focus{})
		changes = append(changes, underMarker(change, object.SkippedBy(false)))
	}
	return changes
}

// underMarker returns what is left of a change if the object has a marker: no field of an existing object changes.
func underMarker(change Change, marker kubeobj.Marker) Change {
	switch marker {
	case "":
		return change
	case kubeobj.SSAIfNotPresent:
		change.Action = CreateIfAbsent
	default:
		change.Action = Skip
	}
	if len(change.Fields) > 0 {
		change.By = &change.Fields[0].By
		change.Commits = change.Fields[0].Commits
		change.Fields = nil
	}
	return change
}

func suspectOfError(tracer *commitTracer, errorAt string) []Change {
	place := parsePlace(errorAt)
	found := tracer.blame(place, 1)
	if len(found) == 0 && slices.Contains(tracer.files, place.File) { // a parser often notices a mistake only some lines later
		found = tracer.own.Touching(place.File)
	}
	if len(found) == 0 || len(found) > maxCandidates {
		found = tracer.candidates
	}
	if errorAt == "" && len(found) == 0 {
		return nil
	}
	return []Change{{Attribution: diff.Attribution{By: &provenance.Author{At: errorAt}, Commits: found}}}
}

func differingObjects(before, after *record) []item {
	both := maps.Clone(before.objects)
	maps.Copy(both, after.objects)
	var named, others []item
	for _, object := range slices.SortedFunc(maps.Keys(both), func(a, b item) int { return cmp.Compare(a.String(), b.String()) }) {
		isUnplanned := object.Live && after.objects[object] == nil
		switch {
		case isUnplanned || before.hash(object) == after.hash(object):
		case strings.Contains(after.last.Message, both[object].Name()+" "):
			named = append(named, object)
		default:
			others = append(others, object)
		}
	}
	all := slices.Concat(named, others)
	return all[:min(len(all), maxSuspects)]
}
