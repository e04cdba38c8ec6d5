// Package kustomize walks kustomizations as kustomize does, one recorded step
// at a time, and can stop between stages and go on in another process.
//
// Kustomize's own generators, transformers and filters do each step. This
// package decides their order and which objects they get, and notes what changed.
package kustomize

import (
	"context"
	"errors"
	"fmt"

	"github.com/fluxcd/pkg/apis/meta"
	"sigs.k8s.io/kustomize/api/provider"
	"sigs.k8s.io/kustomize/api/resmap"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
	"github.com/sluice-gitops/sluice/stages/kit/phrase"
)

// MaxObjects bounds the objects of one run.
const MaxObjects = 100_000

// Render is one stage's part of a kustomize build.
type Render struct {
	ctx     context.Context
	content stages.Content
	tree    filetree.Tree
	spec    stages.Spec
	stage   stages.Name
	factory *resmap.Factory
	// open is nil in a run that does not decrypt.
	open stages.Opener
	// bases is nil in a run that builds every base itself.
	bases *Bases
	// These tell what a base's build has depended on. decrypted counts files.
	reads     *filetree.Reads
	openings  []opening
	decrypted int

	root   *level
	pile   *pile
	nextID stages.ObjectID
	schema *schema
	// alone says that no other render is using kyaml's schema.
	alone bool
	// settled says that kustomize's own work is done, and build metadata is final.
	settled bool

	trace  stages.Trace
	output *Output
	// doom is a failure that waits while the rest of the build is rehearsed.
	doom error
	// fault is a failure of the store. Kustomize would report it as the user's.
	fault error
}

// Run calls work on the job's render, as the stage before left it, and stores
// what it did. The trace is stored even if work fails.
func Run(ctx context.Context, job *stages.Job, stage stages.Name, work func(*Render) error) (stages.Trace, error) {
	tree, treeErr := stages.ReadTree(ctx, job.Payloads)
	spec, specErr := stages.ReadSpec(ctx, job.Payloads)
	if err := errors.Join(treeErr, specErr); err != nil {
		return stages.Trace{}, err
	}
	var reads filetree.Reads
	tree = tree.Noting(&reads)
	var r *Render
	failure := withSchema(func(alone bool) error {
		r = &Render{
			ctx: ctx, content: job.Payloads.Content, tree: tree, reads: &reads, spec: spec, stage: stage, alone: alone,
			factory: resmap.NewFactory(provider.NewDefaultDepProvider().GetResourceFactory()),
			pile:    &pile{},
		}
		if err := r.resume(job.Payloads); err != nil {
			return err
		}
		return r.rehearse(r.blameComma(guarded(func() error { return work(r) })))
	})
	if err := errors.Join(r.fault, ctx.Err()); err != nil {
		return stages.Trace{}, err
	}
	if failure == nil {
		r.trace.Order = ids(r.pile.objects)
	}
	if err := stages.TraceSlot(stage).Put(ctx, job.Payloads, r.trace); err != nil {
		return stages.Trace{}, err
	}
	if failure != nil {
		return r.trace, r.masked(job.Payloads, asFailure(failure))
	}
	return r.trace, errors.Join(r.suspend(job.Payloads), addReads(ctx, job.Payloads, reads))
}

func addReads(ctx context.Context, payloads *stages.Payloads, more filetree.Reads) error {
	if len(more.Files)+len(more.Folders)+len(more.Listings) == 0 {
		return nil
	}
	all, err := stages.ReadsSlot.Get(ctx, payloads)
	if err != nil && !errors.Is(err, stages.ErrEmptySlot) {
		return err
	}
	return stages.ReadsSlot.Put(ctx, payloads, all.With(more))
}

// rehearse runs the later stages' steps for a doomed render, and returns its failure.
func (r *Render) rehearse(err error) error {
	if r.doom == nil || errors.Is(err, errNeedsOwnSchema) {
		return err
	}
	if r.stage == stages.Build && err == nil {
		r.stage = stages.Patch
		err = r.Patch()
	}
	if r.stage == stages.Patch && err == nil {
		if r.stage = stages.Namespace; r.Transform() == nil {
			_ = r.Settle() // a later failure only ends the rehearsal
		}
	}
	return r.doom
}

func asFailure(err error) error {
	if _, ok := errors.AsType[*stages.Failure](err); ok {
		return err
	}
	return stages.Fail(meta.BuildFailedReason, err)
}

// Summary says in one line how many objects a stage handed on and how its patches did.
func Summary(trace stages.Trace) stages.Result {
	patches, idle := 0, 0
	for _, step := range trace.Steps {
		if step.Patch != nil {
			patches++
			if len(step.Patch.Matched) == 0 && !step.Patch.Deferred {
				idle++
			}
		}
	}
	summary := phrase.Count(len(trace.Order), "object", "objects")
	if patches > 0 {
		summary += ", " + phrase.Count(patches, "patch", "patches")
	}
	if idle > 0 {
		summary += fmt.Sprintf(" (%d matched nothing)", idle)
	}
	return stages.Result{Summary: summary}
}

// Load merges the Flux spec into the root kustomization, and loads its
// resources, generators and components.
func (r *Render) Load() (err error) {
	if r.root, err = r.openRoot(); err != nil {
		return err
	}
	if err := r.adoptSchema(r.root); err != nil {
		return err
	}
	return r.gather(r.root, r.pile)
}

// Patch runs the root's patchesStrategicMerge and patches, then spec.patches.
func (r *Render) Patch() error {
	if err := r.patch(r.root, r.pile); err != nil {
		return err
	}
	return r.specPatches(false)
}

// Transform runs the root's other transformers, the namespace first.
func (r *Render) Transform() error { return r.transform(r.root, r.pile) }

// PatchAfterNamespace runs the entries of spec.patches that wait for final names.
func (r *Render) PatchAfterNamespace() error { return r.specPatches(true) }
