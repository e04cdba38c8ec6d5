// Package kustomize builds kustomizations as kustomize does, one recorded step at a time. A build can
// stop between stages and resume in another process. Start at [Run].
//
// Kustomize's own generators, transformers and filters do each step. This package decides their order
// and which objects they get, and records what changed.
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

// Render is one stage's part of a kustomize build. The phases of a build are, in order:
//
//   - the build stage: [Render.Load].
//   - the patch stage: [Render.Patch].
//   - the namespace stage: [Render.Transform], [Render.Finalize], [Render.PatchAfterNamespace] and
//     [Render.Encode].
//
// A chart has only [Render.LoadChart] and [Render.PostRender].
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
	// reads, openings and decrypted record what a base's build depends on. decrypted counts files.
	reads         *filetree.Reads
	openedFolders []openedFolder
	decrypted     int

	root   *level
	acc    *accumulator
	nextID stages.ObjectID
	schema *schema
	// ownsSchema says that this render has exclusive use of kyaml's schema.
	ownsSchema bool
	// finalized says that kustomize's own work is done, and build metadata is final.
	finalized bool

	trace  stages.Trace
	output *Output
	// deferredErr is a failure that is reported after a dry run of the rest of the build.
	deferredErr error
	// storeErr is an error of the store. It is kept separately, since kustomize would report it as the user's error.
	storeErr error
}

// Run resumes the job's render, calls work on it, and stores the result. The trace is stored even if work fails.
func Run(ctx context.Context, job *stages.Job, stage stages.Name, work func(*Render) error) (stages.Trace, error) {
	tree, treeErr := stages.ReadTree(ctx, job.Payloads)
	spec, specErr := stages.ReadSpec(ctx, job.Payloads)
	if err := errors.Join(treeErr, specErr); err != nil {
		return stages.Trace{}, err
	}
	var reads filetree.Reads
	tree = tree.Recording(&reads)
	var r *Render
	failure := withSchema(func(ownsSchema bool) error {
		r = &Render{
			ctx: ctx, content: job.Payloads.Content, tree: tree, reads: &reads, spec: spec, stage: stage, ownsSchema: ownsSchema,
			factory: resmap.NewFactory(provider.NewDefaultDepProvider().GetResourceFactory()),
			acc:     &accumulator{},
		}
		if err := r.resume(job.Payloads); err != nil {
			return err
		}
		return r.dryRun(r.explainCommaPanic(catchPanic(func() error { return work(r) })))
	})
	if err := errors.Join(r.storeErr, ctx.Err()); err != nil {
		return stages.Trace{}, err
	}
	if failure == nil {
		r.trace.Order = ids(r.acc.objects)
	}
	if errors.Is(failure, errTooLarge) {
		r.trace = stages.Trace{} // to store it would cost more than the build did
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

// dryRun runs the later stages' steps for a render with a deferred error, and returns that error.
// The trace then shows whether a missing object would have appeared later.
func (r *Render) dryRun(err error) error {
	if r.deferredErr == nil || errors.Is(err, errNeedsOwnSchema) {
		return err
	}
	if r.stage == stages.Build && err == nil {
		r.stage = stages.Patch
		err = catchPanic(r.Patch)
	}
	if r.stage == stages.Patch && err == nil {
		r.stage = stages.Namespace
		if err := catchPanic(r.Transform); err == nil {
			_ = catchPanic(r.Finalize) // a later failure only ends the dry run
		}
	}
	return r.deferredErr
}

func asFailure(err error) error {
	if _, ok := errors.AsType[*stages.Failure](err); ok {
		return err
	}
	return stages.Fail(meta.BuildFailedReason, err)
}

// Summary says in one line how many objects a stage produced, and how many of its patches matched nothing.
func Summary(trace stages.Trace) stages.Result {
	patches := 0
	unmatched := 0
	for _, step := range trace.Steps {
		if step.Patch != nil {
			patches++
			if len(step.Patch.Matched) == 0 && !step.Patch.Deferred {
				unmatched++
			}
		}
	}
	summary := phrase.Count(len(trace.Order), "object", "objects")
	if patches > 0 {
		summary += ", " + phrase.Count(patches, "patch", "patches")
	}
	if unmatched > 0 {
		summary += fmt.Sprintf(" (%d matched nothing)", unmatched)
	}
	return stages.Result{Summary: summary}
}

// Load merges the Flux spec into the root kustomization, and loads its
// resources, generators and components.
func (r *Render) Load() (err error) {
	r.root, err = r.openRoot()
	if err != nil {
		return err
	}
	if err := r.adoptSchema(r.root); err != nil {
		return err
	}
	return r.accumulate(r.root, r.acc)
}

// Patch runs the root's patchesStrategicMerge and patches, then spec.patches.
func (r *Render) Patch() error {
	if err := r.patch(r.root, r.acc); err != nil {
		return err
	}
	return r.specPatches(false)
}

// Transform runs the root's other transformers, the namespace first.
func (r *Render) Transform() error { return r.transform(r.root, r.acc) }

// PatchAfterNamespace runs the entries of spec.patches that have "after: namespace".
func (r *Render) PatchAfterNamespace() error { return r.specPatches(true) }

// Whole runs all phases of a new render, and returns its output.
func (r *Render) Whole() (*Output, error) {
	for _, phase := range []func() error{r.Load, r.Patch, r.Finish} {
		if err := phase(); err != nil {
			return nil, err
		}
	}
	return r.output, nil
}

// Finish runs all phases after the root's patches.
func (r *Render) Finish() error {
	for _, phase := range []func() error{r.Transform, r.Finalize, r.PatchAfterNamespace, r.Encode} {
		if err := phase(); err != nil {
			return err
		}
	}
	return nil
}
