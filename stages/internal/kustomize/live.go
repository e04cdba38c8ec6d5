package kustomize

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	fluxkustomize "github.com/fluxcd/pkg/apis/kustomize"
	"sigs.k8s.io/kustomize/api/provider"
	"sigs.k8s.io/kustomize/api/resmap"
	"sigs.k8s.io/kustomize/api/resource"
	"sigs.k8s.io/kustomize/api/types"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

// LivePatch is an entry of spec.patches that is for objects in the cluster.
type LivePatch struct {
	Index  int
	Text   string
	Target *fluxkustomize.Selector
}

// PatchLive runs patches on documents from a cluster, as on rendered objects. It returns the documents
// in order, and a trace whose ids start at first.
func PatchLive(ctx context.Context, spec stages.Spec, patches []LivePatch, documents []map[string]any, first stages.ObjectID) (patched []map[string]any, trace stages.Trace, err error) {
	r := &Render{
		ctx: ctx, spec: spec, stage: stages.LivePlan, root: &level{}, acc: &accumulator{first: first}, nextID: first, finalized: true,
		factory: resmap.NewFactory(provider.NewDefaultDepProvider().GetResourceFactory()),
	}
	err = shareSchema(func(bool) error {
		read := r.begin(r.root, r.acc, stages.StepCluster, place{})
		if err := r.end(read, r.loadDocuments(read, documents)); err != nil {
			return err
		}
		for _, patch := range patches {
			if err := r.patchLive(patch); err != nil {
				return err
			}
		}
		return nil
	})
	for _, o := range r.acc.objects {
		patched = append(patched, o.seen)
	}
	return patched, r.trace, err
}

func (r *Render) loadDocuments(s *step, documents []map[string]any) error {
	for _, document := range documents {
		res, err := r.resourceOf(document)
		if err != nil {
			return err
		}
		if err := r.create(s, res, "the cluster"); err != nil {
			return err
		}
	}
	return nil
}

func (r *Render) patchLive(patch LivePatch) error {
	request := patchRequest{
		Patch: types.Patch{Patch: patch.Text, Target: fromFlux(patch.Target)},
		kind:  patchTransformer,
		place: r.specEntry("patches", patch.Index),
	}
	entry := r.spec.Kustomization.Patches[patch.Index]
	request.use = stages.PatchUse{
		Spec: true, Live: true, Optional: entry.Optional, Recursive: entry.Recursive, Injected: request.place.Injected, InheritedFrom: entry.InheritedFrom,
	}
	before := map[*object]object{}
	for _, o := range r.acc.objects {
		before[o] = *o
	}
	objects := r.acc.objects
	if err := r.runPatch(r.root, r.acc, request); err != nil {
		return err
	}
	recorded := &r.trace.Steps[len(r.trace.Steps)-1]
	recorded.Effects = nil
	for _, o := range objects {
		previous := before[o]
		recorded.Failed = o.res.IsNilOrEmpty() || o.key != previous.key
		if recorded.Failed {
			return request.place.wrap(fmt.Errorf("a live patch may not delete or rename %s", kubeobj.ObjectName(previous.key.kind, previous.key.namespace, previous.key.name)))
		}
		if recorded.Patch.Type == stages.StrategicMerge && slices.Contains(recorded.Patch.Matched, o.id) {
			var err error
			o.seen = inOrderOf(previous.seen, o.seen)
			o.res, err = r.resourceOf(o.seen)
			if err != nil {
				return err
			}
		}
		if changes := jsondoc.Diff(previous.seen, o.seen); len(changes) > 0 {
			recorded.Effects = append(recorded.Effects, stages.Effect{Object: o.id, Changes: changes})
		}
	}
	return nil
}

func (r *Render) resourceOf(document map[string]any) (*resource.Resource, error) {
	encoded, err := json.Marshal(document)
	if err != nil {
		return nil, err
	}
	res, err := r.factory.RF().FromBytes(encoded)
	if err != nil {
		return nil, errors.New("an object in the cluster is not one that kustomize can read")
	}
	return res, nil
}
