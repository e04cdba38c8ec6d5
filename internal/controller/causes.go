package controller

import (
	"context"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/stages"
)

// erasure is an object that a step deleted from the render, by the name that it was loaded with.
type erasure struct{ kind, name, by string }

// addCauses says what took each new departure out of the render.
func (p *pass) addCauses(ctx context.Context, departures []*departure) {
	var erasures []erasure
	if slices.ContainsFunc(departures, func(d *departure) bool { return !d.known && d.State != api.DeletionDue }) {
		erasures = p.erasures(ctx)
	}
	for _, d := range departures {
		if d.known {
			continue
		}
		d.Cause, d.Run = p.occasion(), p.run.id()
		// The object never got its prefix, suffix or hash, so the longest name within ours is the best guess.
		longest := 0
		for _, erased := range erasures {
			if erased.kind == d.ID.GroupKind.Kind && len(erased.name) > longest && strings.Contains(d.ID.Name, erased.name) {
				d.Cause, longest = clip(erased.by+", in "+p.occasion()), len(erased.name)
			}
		}
	}
}

// occasion names the change that the run brings.
func (p *pass) occasion() string {
	switch first, status := p.run.First(), p.object.Status; {
	case p.run.rollback() != "":
		return "the rollback to run " + first.Reuses
	case first.Revision != status.LastAppliedRevision:
		return "revision " + first.Revision
	case p.object.Generation != status.ObservedGeneration:
		return "a change of the spec"
	default:
		return "a change of variables or remote bases"
	}
}

func (p *pass) erasures(ctx context.Context) (found []erasure) {
	defer spareTheRun(ctx)
	record, err := p.record(ctx, client.ObjectKeyFromObject(p.object), p.run.Last())
	if err != nil {
		log.FromContext(ctx).Error(err, "cannot tell what took objects out of a render")
		return nil
	}
	loaded := map[stages.ObjectID]*unstructured.Unstructured{}
	for _, step := range record.Steps() {
		for _, effect := range step.Effects {
			if effect.Created != nil {
				loaded[effect.Object] = &unstructured.Unstructured{Object: effect.Created}
			} else if erased := loaded[effect.Object]; effect.Deleted && erased != nil && step.Patch != nil {
				found = append(found, erasure{erased.GetKind(), erased.GetName(), "the patch " + stages.Where(step.At, step.Field)})
			}
		}
	}
	return found
}
