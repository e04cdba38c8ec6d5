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
	"github.com/sluice-gitops/sluice/stages/kit/secrecy"
	"github.com/sluice-gitops/sluice/stages/kit/target"
)

// maxEdits bounds the unconfirmed edits that a claim keeps while writes keep failing.
const maxEdits = 4

// Plan works out what the live patches change, and what must be put back.
type Plan struct{ Targets *target.Resolver }

// planner is one attempt of one job.
type planner struct {
	job     *stages.Job
	cluster client.Client
	judge   *secrecy.Judge
	owner   stages.Owner
	spec    stages.Spec
	patches []kustomize.LivePatch
	// previousClaims has the claims of earlier runs, by inventory id.
	previousClaims map[string]stages.Claim

	trace  stages.Trace
	claims []stages.Claim
	edits  []pendingEdit
}

// Run implements [stages.Stage]. It changes nothing in the cluster.
func (s Plan) Run(ctx context.Context, job *stages.Job) (stages.Result, error) {
	return runAdmitted(ctx, s.Targets, job, func(ctx context.Context, kustomization *api.Kustomization, cluster client.Client) (stages.Result, error) {
		return planAll(ctx, job, cluster, secrecy.NewJudge(s.Targets.Own().Client), kustomization.Status.LivePatched)
	})
}

func planAll(ctx context.Context, job *stages.Job, cluster client.Client, judge *secrecy.Judge, listed []kustomizev1.ResourceRef) (stages.Result, error) {
	var p *planner
	err := retry.RetryOnConflict(retry.DefaultBackoff, func() error { // an object changed between the read and the dry run
		p = &planner{job: job, cluster: cluster, judge: judge}
		if err := p.load(ctx, listed); err != nil {
			return err
		}
		return p.plan(ctx)
	})
	if err := stages.TraceSlot(stages.LivePlan).Put(ctx, job.Payloads, p.trace); err != nil {
		return stages.Result{}, err
	}
	if err := cmp.Or(err, p.checkStrictPatches()); err != nil {
		return stages.Result{}, err
	}
	summary := fmt.Sprintf("%s, %d to change", phrase.Count(len(p.claims), "object", "objects"), len(p.edits))
	return stages.Result{Summary: summary}, errors.Join(editsSlot.Put(ctx, job.Payloads, p.edits), stages.ClaimsSlot.Put(ctx, job.Payloads, p.claims))
}

// load reads the run's inputs. The status lists the patched objects too, for when the log has lost them.
func (p *planner) load(ctx context.Context, listed []kustomizev1.ResourceRef) error {
	var errs [4]error
	var texts map[int]string
	var claims []stages.Claim
	p.spec, errs[0] = optional(stages.ReadSpec(ctx, p.job.Payloads))
	texts, errs[1] = optional(stages.LiveTextsSlot.Get(ctx, p.job.Payloads))
	claims, errs[2] = optional(stages.ClaimsSlot.Get(ctx, p.job.Payloads))
	p.owner, errs[3] = optional(stages.OwnerSlot.Get(ctx, p.job.Payloads))
	p.previousClaims = map[string]stages.Claim{}
	for _, reference := range listed {
		p.previousClaims[reference.ID] = stages.Claim{Object: reference}
	}
	for _, claim := range claims {
		p.previousClaims[claim.Object.ID] = claim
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

func (p *planner) describe(patch int) string {
	pointer := fmt.Sprintf("/spec/patches/%d", patch)
	return stages.Where(p.spec.Origin(pointer).At, jsondoc.FieldName(pointer))
}

// liveObject is an object in the cluster that a patch selects now, or selected in an earlier run.
type liveObject struct {
	live  *unstructured.Unstructured
	claim stages.Claim
	// current is the object's content.
	current map[string]any
	// base is the content with this Kustomization's earlier edits undone.
	base map[string]any
	// mayHoldSecrets is set if base may have secrets that this run does not know.
	mayHoldSecrets bool
}

func (p *planner) plan(ctx context.Context) error {
	objects, err := p.readObjects(ctx)
	if err != nil {
		return err
	}
	rendered, err := optional(stages.TraceSlot(stages.PostBuild).Get(ctx, p.job.Payloads))
	if err != nil {
		return err
	}
	first := rendered.NextID
	objects = p.skipUnpatchable(ctx, objects)
	bases := make([]map[string]any, len(objects))
	for i, s := range objects {
		bases[i] = s.base
	}
	patched, trace, err := kustomize.PatchLive(ctx, p.spec, p.patches, bases, first)
	p.trace.Steps = trace.Steps
	markHolders(trace.Steps, objects, first)
	if err != nil {
		return invalid(err)
	}
	for i, s := range objects {
		uses := slices.DeleteFunc(slices.Clone(trace.Steps), func(step stages.Step) bool {
			return step.Patch == nil || !slices.Contains(step.Patch.Matched, first+stages.ObjectID(i))
		})
		if err := p.planObject(ctx, s, patched[i], uses); err != nil {
			return err
		}
	}
	return nil
}

// markHolders records which of the objects, whose ids start at first, may hold secrets.
func markHolders(steps []stages.Step, objects []*liveObject, first stages.ObjectID) {
	for _, step := range steps {
		for i := 0; step.Kind == stages.StepCluster && i < len(step.Effects); i++ {
			effect := &step.Effects[i]
			effect.MayHoldSecrets = objects[effect.Object-first].mayHoldSecrets
		}
	}
}

// readObjects reads what the patches select, and what earlier runs patched.
func (p *planner) readObjects(ctx context.Context) ([]*liveObject, error) {
	found := map[string]*unstructured.Unstructured{}
	for _, patch := range p.patches {
		selected, err := selectObjects(ctx, p.cluster, patch.Target, p.spec.Kustomization.Patches[patch.Index].Target == nil)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", p.describe(patch.Index), err)
		}
		for _, live := range selected {
			// No later run reads the claims of a repair, so it could never take back the patch of a new object.
			id := referenceTo(live).ID
			if _, claimed := p.previousClaims[id]; claimed || p.owner.Repairs == "" {
				found[id] = live
			}
		}
	}
	for id, claim := range p.previousClaims {
		if found[id] == nil {
			var err error
			found[id], err = target.Find(ctx, p.cluster, claim.Object)
			if err != nil {
				return nil, err
			}
		}
	}
	var objects []*liveObject
	for _, id := range slices.Sorted(maps.Keys(found)) {
		if live := found[id]; live != nil && !p.renders(live) {
			s, err := p.newLiveObject(ctx, live)
			if err != nil {
				return nil, err
			}
			objects = append(objects, s)
		}
	}
	return objects, nil
}

func (p *planner) renders(live *unstructured.Unstructured) bool {
	labels := live.GetLabels()
	group := kustomizev1.GroupVersion.Group
	return labels[group+"/name"] == p.spec.Kustomization.OwnerName(p.job.Name) && labels[group+"/namespace"] == p.job.Namespace
}

func (p *planner) newLiveObject(ctx context.Context, live *unstructured.Unstructured) (_ *liveObject, err error) {
	claim, known := p.previousClaims[referenceTo(live).ID]
	s := &liveObject{live: live, claim: claim}
	s.claim.Object = referenceTo(live)
	s.current, err = kubeobj.ContentOf(live)
	if err != nil {
		return nil, err
	}
	// A patch that only removes leaves no managedFields entry, so the status may be the only evidence of it.
	wasPatched := known || managedBy(live, fieldManager(p.job))
	unrecorded := wasPatched && len(claim.Edits) == 0
	s.claim.Lost = claim.Lost || unrecorded
	s.base = s.current
	for _, edit := range s.claim.Edits {
		s.base = edit.Undo(s.base)
	}
	fromOwner, err := p.judge.MayHoldSecrets(ctx, live)
	s.mayHoldSecrets = fromOwner || s.claim.Lost || secrecy.IsLivePatched(live, fieldManager(p.job))
	return s, err
}

// canPatch reports whether an object's patches may run. If the record of an earlier edit is lost,
// they must be idempotent: an append would repeat, and a removal by index would take another entry.
func (p *planner) canPatch(ctx context.Context, s *liveObject) bool {
	if !s.claim.Lost {
		return true
	}
	once, _, err := kustomize.PatchLive(ctx, p.spec, p.patches, []map[string]any{s.base}, 0)
	if err != nil {
		return false
	}
	twice, _, err := kustomize.PatchLive(ctx, p.spec, p.patches, once, 0)
	return err == nil && jsondoc.Equal(once[0], twice[0])
}

// skipUnpatchable returns the objects whose patches may run. Each other object keeps its claim, and gets a warning.
func (p *planner) skipUnpatchable(ctx context.Context, objects []*liveObject) (patchable []*liveObject) {
	for _, s := range objects {
		if p.canPatch(ctx, s) {
			patchable = append(patchable, s)
			continue
		}
		p.claims = append(p.claims, s.claim)
		p.warnValuesLost(s, "its patches cannot safely run again, and are not kept up")
	}
	return patchable
}

func (p *planner) warnValuesLost(s *liveObject, consequence string) {
	p.trace.Findings = append(p.trace.Findings, stages.Finding{
		Code: stages.LiveValuesLost, Severity: stages.Warning, At: p.spec.Origins[""].At,
		Message: fmt.Sprintf("the log has no record of what %s held before it was patched, so %s", kubeobj.NameOf(s.live), consequence),
	})
}

// planObject decides one object's claim and edit, given the steps that patched it.
func (p *planner) planObject(ctx context.Context, s *liveObject, patched map[string]any, uses []stages.Step) error {
	s.claim.Released = len(uses) == 0
	if s.claim.Released {
		patched = s.base
		if s.claim.Lost {
			p.warnValuesLost(s, "the patched fields stay as they are")
		}
	}
	// Include the server's defaults in the edit. Otherwise the object would never equal the patched form.
	if !jsondoc.Equal(patched, s.current) {
		trial := s.live.DeepCopy()
		if err := update(ctx, p.cluster, trial, patched, client.DryRunAll, client.FieldOwner(fieldManager(p.job))); err != nil {
			return p.withPatchLocations(uses, updateError(kubeobj.NameOf(s.live), s.live.GetKind() == "Secret" || s.mayHoldSecrets, err))
		}
		defaulted, err := kubeobj.ContentOf(trial)
		if err != nil {
			return err
		}
		defaulted["metadata"] = patched["metadata"]
		patched = defaulted // the server changes metadata by itself, such as the generation
	}
	if !jsondoc.Equal(patched, s.current) || s.claim.Released {
		p.edits = append(p.edits, pendingEdit{Object: s.claim.Object, Edit: jsondoc.Edit{Before: s.current, After: patched}, MayHoldSecrets: s.mayHoldSecrets})
	}
	if !s.claim.Released {
		s.claim.Edits = withEdit(s.claim.Edits, jsondoc.Edit{Before: s.base, After: patched})
	}
	p.claims = append(p.claims, s.claim)
	return nil
}

// withEdit puts edit first. The last edit is known to be written, and is always kept.
func withEdit(edits []jsondoc.Edit, edit jsondoc.Edit) []jsondoc.Edit {
	if len(edits) >= maxEdits {
		edits = append(slices.Clone(edits[:maxEdits-2]), edits[len(edits)-1])
	}
	return slices.Insert(edits, 0, edit)
}

func (p *planner) withPatchLocations(uses []stages.Step, err error) error {
	for _, step := range uses {
		err = fmt.Errorf("%s: %w", stages.Where(step.At, step.Field), err)
	}
	return err
}

func (p *planner) checkStrictPatches() error {
	for _, step := range p.trace.Steps {
		if p.spec.Kustomization.StrictPatches && step.Patch != nil && !step.Patch.MayMatchNothing() && len(step.Patch.Matched) == 0 {
			return stages.Fail(stages.UnmatchedReason, fmt.Errorf("patches are strict, and %s matches nothing in the cluster", stages.Where(step.At, step.Field)))
		}
	}
	return nil
}
