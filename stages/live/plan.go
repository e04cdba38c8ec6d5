package live

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/fluxcd/pkg/apis/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/internal/kustomize"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
	"github.com/sluice-gitops/sluice/stages/kit/phrase"
	"github.com/sluice-gitops/sluice/stages/kit/target"
)

// maxEdits bounds the unconfirmed edits that a claim keeps while writes keep failing.
const maxEdits = 4

// Plan works out what the live patches change, and what must be put back.
type Plan struct{ Targets *target.Resolver }

// planning is one attempt of one job.
type planning struct {
	job     *stages.Job
	cluster client.Client
	spec    stages.Spec
	patches []kustomize.LivePatch
	// before has the claims of earlier runs, by inventory id.
	before map[string]stages.Claim

	trace  stages.Trace
	claims []stages.Claim
	edits  []pendingEdit
}

// Run implements [stages.Stage]. It changes nothing in the cluster.
func (s Plan) Run(ctx context.Context, job *stages.Job) (stages.Result, error) {
	return act(ctx, s.Targets, job, func(ctx context.Context, kustomization *api.Kustomization, cluster client.Client) (stages.Result, error) {
		return planAll(ctx, job, cluster, kustomization.Status.LivePatched)
	})
}

func planAll(ctx context.Context, job *stages.Job, cluster client.Client, listed []kustomizev1.ResourceRef) (stages.Result, error) {
	var p *planning
	err := retry.RetryOnConflict(retry.DefaultBackoff, func() error { // an object changed between the read and the dry run
		p = &planning{job: job, cluster: cluster}
		if err := p.load(ctx, listed); err != nil {
			return err
		}
		return p.plan(ctx)
	})
	if err := stages.TraceSlot(stages.LivePlan).Put(ctx, job.Payloads, p.trace); err != nil {
		return stages.Result{}, err
	}
	if err := cmp.Or(err, p.refuseUnmatched()); err != nil {
		return stages.Result{}, err
	}
	summary := fmt.Sprintf("%s, %d to change", phrase.Count(len(p.claims), "object", "objects"), len(p.edits))
	return stages.Result{Summary: summary}, errors.Join(editsSlot.Put(ctx, job.Payloads, p.edits), stages.ClaimsSlot.Put(ctx, job.Payloads, p.claims))
}

// load reads the run's inputs. The status lists the patched objects too, for when the log has lost them.
func (p *planning) load(ctx context.Context, listed []kustomizev1.ResourceRef) error {
	var errs [3]error
	var texts map[int]string
	var claims []stages.Claim
	p.spec, errs[0] = optional(stages.ReadSpec(ctx, p.job.Payloads))
	texts, errs[1] = optional(stages.LiveTextsSlot.Get(ctx, p.job.Payloads))
	claims, errs[2] = optional(stages.ClaimsSlot.Get(ctx, p.job.Payloads))
	p.before = map[string]stages.Claim{}
	for _, reference := range listed {
		p.before[reference.ID] = stages.Claim{Object: reference}
	}
	for _, claim := range claims {
		p.before[claim.Object.ID] = claim
	}
	for _, i := range slices.Sorted(maps.Keys(texts)) {
		selects, err := targetOf(texts[i], p.spec.Kustomization.Patches[i].Target)
		if err != nil {
			return invalid(fmt.Errorf("%s: %w", p.describe(i), err))
		}
		p.patches = append(p.patches, kustomize.LivePatch{Index: i, Text: texts[i], Target: selects})
	}
	return errors.Join(errs[:]...)
}

func invalid(err error) error { return stages.Fail(meta.ReconciliationFailedReason, err) }

func (p *planning) describe(patch int) string {
	pointer := fmt.Sprintf("/spec/patches/%d", patch)
	return stages.Where(p.spec.Origin(pointer).At, jsondoc.FieldName(pointer))
}

// subject is an object in the cluster that a patch selects, or did.
type subject struct {
	live  *unstructured.Unstructured
	claim stages.Claim
	// now is its content, and base the same without our earlier edits.
	now, base map[string]any
}

func (p *planning) plan(ctx context.Context) error {
	subjects, err := p.subjects(ctx)
	if err != nil {
		return err
	}
	rendered, err := optional(stages.TraceSlot(stages.PostBuild).Get(ctx, p.job.Payloads))
	if err != nil {
		return err
	}
	first := rendered.NextID
	subjects = slices.DeleteFunc(subjects, func(s *subject) bool { return p.leaveAlone(ctx, s) })
	bases := make([]map[string]any, len(subjects))
	for i, s := range subjects {
		bases[i] = s.base
	}
	patched, trace, err := kustomize.PatchLive(ctx, p.spec, p.patches, bases, first)
	if p.trace.Steps = trace.Steps; err != nil {
		return invalid(err)
	}
	for i, s := range subjects {
		uses := slices.DeleteFunc(slices.Clone(trace.Steps), func(step stages.Step) bool {
			return step.Patch == nil || !slices.Contains(step.Patch.Matched, first+stages.ObjectID(i))
		})
		if err := p.settle(ctx, s, patched[i], uses); err != nil {
			return err
		}
	}
	return nil
}

// subjects reads what the patches select, and what earlier runs patched.
func (p *planning) subjects(ctx context.Context) ([]*subject, error) {
	found := map[string]*unstructured.Unstructured{}
	for _, patch := range p.patches {
		selected, err := selectObjects(ctx, p.cluster, patch.Target, p.spec.Kustomization.Patches[patch.Index].Target == nil)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", p.describe(patch.Index), err)
		}
		for _, live := range selected {
			found[referenceTo(live).ID] = live
		}
	}
	for id, claim := range p.before {
		if found[id] == nil {
			var err error
			if found[id], err = target.Find(ctx, p.cluster, claim.Object); err != nil {
				return nil, err
			}
		}
	}
	var subjects []*subject
	for _, id := range slices.Sorted(maps.Keys(found)) {
		if live := found[id]; live != nil && !p.renders(live) {
			s, err := p.newSubject(live)
			if err != nil {
				return nil, err
			}
			subjects = append(subjects, s)
		}
	}
	return subjects, nil
}

func (p *planning) renders(live *unstructured.Unstructured) bool {
	labels, group := live.GetLabels(), kustomizev1.GroupVersion.Group
	return labels[group+"/name"] == p.spec.Kustomization.OwnerName(p.job.Name) && labels[group+"/namespace"] == p.job.Namespace
}

func (p *planning) newSubject(live *unstructured.Unstructured) (_ *subject, err error) {
	claim, known := p.before[referenceTo(live).ID]
	s := &subject{live: live, claim: claim}
	s.claim.Object = referenceTo(live)
	if s.now, err = kubeobj.ContentOf(live); err != nil {
		return nil, err
	}
	// A removal leaves no managedFields, so the status may be all that tells of it.
	s.claim.Lost = claim.Lost || len(claim.Edits) == 0 && (known || managedBy(live, fieldManager(p.job)))
	s.base = s.now
	for _, edit := range s.claim.Edits {
		s.base = edit.Undo(s.base)
	}
	return s, nil
}

// leaveAlone spares an object that may hold an unrecorded edit, if patching it
// twice is not the same as patching it once: an append would repeat, and a
// removal by index would take another entry.
func (p *planning) leaveAlone(ctx context.Context, s *subject) bool {
	if !s.claim.Lost {
		return false
	}
	once, _, err := kustomize.PatchLive(ctx, p.spec, p.patches, []map[string]any{s.base}, 0)
	if err == nil {
		var twice []map[string]any
		if twice, _, err = kustomize.PatchLive(ctx, p.spec, p.patches, once, 0); err == nil && jsondoc.Equal(once[0], twice[0]) {
			return false
		}
	}
	p.claims = append(p.claims, s.claim)
	p.warnOfLoss(s, "its patches cannot safely run again, and are not kept up")
	return true
}

func (p *planning) warnOfLoss(s *subject, consequence string) {
	p.trace.Findings = append(p.trace.Findings, stages.Finding{
		Code: stages.LiveValuesLost, Severity: stages.Warning, At: p.spec.Origins[""].At,
		Message: fmt.Sprintf("the log has no record of what %s held before it was patched, so %s", kubeobj.NameOf(s.live), consequence),
	})
}

// settle decides one object's claim and edit, given the steps that patched it.
func (p *planning) settle(ctx context.Context, s *subject, patched map[string]any, uses []stages.Step) error {
	if s.claim.Released = len(uses) == 0; s.claim.Released {
		patched = s.base
		if s.claim.Lost {
			p.warnOfLoss(s, "the patched fields stay as they are")
		}
	}
	// The server's defaults are part of the edit, or it would never seem to hold.
	if !jsondoc.Equal(patched, s.now) {
		trial := s.live.DeepCopy()
		if err := update(ctx, p.cluster, trial, patched, client.DryRunAll, client.FieldOwner(fieldManager(p.job))); err != nil {
			return p.blame(uses, refusal(kubeobj.NameOf(s.live), s.live.GetKind() == "Secret", err))
		}
		defaulted, err := kubeobj.ContentOf(trial)
		if err != nil {
			return err
		}
		defaulted["metadata"], patched = patched["metadata"], defaulted // there the server keeps counters of its own
	}
	if !jsondoc.Equal(patched, s.now) || s.claim.Released {
		p.edits = append(p.edits, pendingEdit{Object: s.claim.Object, Edit: jsondoc.Edit{Before: s.now, After: patched}})
	}
	if !s.claim.Released {
		s.claim.Edits = withEdit(s.claim.Edits, jsondoc.Edit{Before: s.base, After: patched})
	}
	p.claims = append(p.claims, s.claim)
	return nil
}

// withEdit puts edit first. The last is the one known to be written, and always stays.
func withEdit(edits []jsondoc.Edit, edit jsondoc.Edit) []jsondoc.Edit {
	if len(edits) >= maxEdits {
		edits = append(slices.Clone(edits[:maxEdits-2]), edits[len(edits)-1])
	}
	return slices.Insert(edits, 0, edit)
}

func (p *planning) blame(uses []stages.Step, err error) error {
	for _, step := range uses {
		err = fmt.Errorf("%s: %w", stages.Where(step.At, step.Field), err)
	}
	return err
}

func (p *planning) refuseUnmatched() error {
	for _, step := range p.trace.Steps {
		if p.spec.Kustomization.StrictPatches && step.Patch != nil && !step.Patch.MayIdle() && len(step.Patch.Matched) == 0 {
			return stages.Fail(stages.UnmatchedReason, fmt.Errorf("patches are strict, and %s matches nothing in the cluster", stages.Where(step.At, step.Field)))
		}
	}
	return nil
}
