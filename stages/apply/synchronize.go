package apply

import (
	"context"
	"errors"

	"github.com/fluxcd/cli-utils/pkg/kstatus/polling"
	"github.com/fluxcd/cli-utils/pkg/kstatus/polling/clusterreader"
	"github.com/fluxcd/cli-utils/pkg/kstatus/polling/engine"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/fluxcd/pkg/apis/meta"
	"github.com/fluxcd/pkg/ssa"
	"github.com/fluxcd/pkg/ssa/normalize"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/internal/fence"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
	"github.com/sluice-gitops/sluice/stages/kit/redact"
	"github.com/sluice-gitops/sluice/stages/kit/target"
)

// synchronization is one attempt of one run.
type synchronization struct {
	*Stage
	kustomization *api.Kustomization
	target        *target.Target
	// here says that the target is the cluster that Sluice runs in, by whichever way it is reached.
	here      bool
	deleting  bool
	repairing bool
	objects   kubeobj.Objects
	redactor  redact.Redactor
	clearance stages.Clearance

	client      *recordingClient
	manager     *ssa.ResourceManager
	definitions *definitionReader

	applied stages.Applied
	// notes are what the summary says beyond its counts.
	notes []string
}

func (s *Stage) newSynchronization(kustomization *api.Kustomization, cluster *target.Target, fenced *fence.Writer, deleting bool) *synchronization {
	recorder := &recordingClient{Writer: fenced}
	definitions := newDefinitionReader(cluster.Client.RESTMapper())
	poller := polling.NewStatusPoller(cluster.Client, cluster.Client.RESTMapper(), polling.Options{
		CustomStatusReaders:  []engine.StatusReader{definitions},
		ClusterReaderFactory: engine.ClusterReaderFactoryFunc(clusterreader.NewDirectClusterReader),
	})
	manager := ssa.NewResourceManager(recorder, poller, ssa.Owner{Field: fieldManager, Group: kustomizev1.GroupVersion.Group})
	manager.SetConcurrency(dryRunConcurrency)
	return &synchronization{
		Stage:         s,
		kustomization: kustomization,
		target:        cluster,
		deleting:      deleting,
		client:        recorder,
		manager:       manager,
		definitions:   definitions,
		applied:       stages.Applied{Inventory: kustomization.Status.Inventory.Entries, Terminating: kustomization.Status.Terminating},
	}
}

func (s *synchronization) run(ctx context.Context) error {
	var err error
	s.here, err = s.Targets.IsOwn(ctx, s.target)
	if err != nil {
		return s.recordFailure(meta.ReconciliationFailedReason, err)
	}
	if s.repairing {
		return s.repair(ctx)
	}
	recorded := s.applied.Inventory
	s.client.force = &forceRules{always: s.kustomization.Spec.Force, approved: s.clearance.Replace, approvedAll: s.clearance.ReplaceAny}
	current, err := s.apply(ctx)
	s.client.force = nil
	s.recordForced()
	if err == nil {
		err = s.markKept(ctx)
	}
	if err == nil {
		err = s.releaseRendered(ctx)
	}
	if err != nil {
		// Some objects may have been sent, so the inventory keeps them all.
		return s.recordFailure(meta.ReconciliationFailedReason, err)
	}
	s.applied.Inventory = current
	s.applied.Terminating = target.StillTerminating(ctx, s.target.Client, s.applied.Terminating)
	if !s.deleting && !s.kustomization.Spec.Prune {
		return nil
	}
	stale := kubeobj.MergeInventories(current, recorded)[len(current):]
	deleted, remaining, err := s.prune(ctx, stale)
	s.applied.Inventory = append(s.applied.Inventory, remaining...)
	s.recordTerminating(ctx, deleted)
	if err != nil {
		return s.recordFailure(meta.PruneFailedReason, err)
	}
	if len(s.applied.Abandoned) > 0 {
		s.notes = append(s.notes, describeAbandoned(s.applied.Abandoned, "the Kustomization's user lacks the right to delete them"))
	}
	if s.deleting && s.kustomization.Spec.DeletionPolicy == kustomizev1.DeletionPolicyWaitForTermination {
		return s.awaitTermination(ctx, deleted)
	}
	return nil
}

// apply sends the objects, and returns their inventory as the server names them.
func (s *synchronization) apply(ctx context.Context) ([]kustomizev1.ResourceRef, error) {
	var send, notSent kubeobj.Objects
	unchanged := s.unchanged()
	for i, entry := range s.objects.Inventory() {
		object := s.objects[i]
		if unchanged[entry.ID] {
			notSent = append(notSent, object)
			s.recordAction(kubeobj.NameOf(object), ssa.UnchangedAction)
			continue
		}
		switch yielded, err := s.yieldToOwner(ctx, object); {
		case err != nil:
			return nil, err
		case yielded != nil:
			notSent = append(notSent, yielded)
		case isEncryptedSecret(object):
			return nil, errors.New(kubeobj.NameOf(object) + " is SOPS encrypted, configuring decryption is required for this secret to be reconciled")
		case s.installation().Replaces(object):
			notSent = append(notSent, object)
			s.skipReplaced(object)
		default:
			send = append(send, object)
		}
	}
	send, err := normalized(send)
	if err != nil {
		return nil, err
	}
	if s.clearance.First {
		s.client.creations.expect(send)
	}
	changes, err := s.manager.ApplyAllStaged(ctx, send, s.applyOptions(send))
	err = s.definitions.explain(err)
	s.applied.LacksDefinition = lacksDefinition(err)
	var sent []kustomizev1.ResourceRef
	for _, change := range changes.Entries {
		id := change.ObjMetadata
		if _, kept := s.client.keptLive.Load(id.String()); kept {
			change.Action = ssa.SkippedAction
			s.applied.NotReplaced = append(s.applied.NotReplaced, id.String())
			s.notes = append(s.notes, change.Subject+" is not replaced until that is approved")
		}
		if change.Action == ssa.SkippedAction && s.target.ServiceAccount.Name != "" && s.target.Allows(ctx, "patch", id) {
			s.applied.Permitted = append(s.applied.Permitted, id.String())
		}
		s.recordAction(kubeobj.NameOfID(id), change.Action)
		sent = append(sent, kustomizev1.ResourceRef{ID: id.String(), Version: change.GroupVersion})
	}
	if err != nil {
		s.recordPartialWrites()
	}
	if refusal, ok := errors.AsType[notCreatableError](err); ok {
		err = refusal.error // ssa's own text speaks of an immutable field
	}
	return kubeobj.MergeInventories(sent, notSent.Inventory()), err
}

// normalized returns copies of objects in the form that Flux applies.
func normalized(objects kubeobj.Objects) (kubeobj.Objects, error) {
	copies := make(kubeobj.Objects, len(objects))
	for i, object := range objects {
		normal := object.DeepCopy()
		if err := normalize.UnstructuredList(kubeobj.Objects{normal}); err != nil {
			return nil, err
		}
		// Each map now has room for all fields of its Go type. For a CRD, a copy takes a fifth of that memory.
		copies[i] = normal.DeepCopy()
	}
	return copies, nil
}

// recordPartialWrites adds the writes of the stage that failed, which ssa leaves out of its changes.
func (s *synchronization) recordPartialWrites() {
	noted := map[string]bool{}
	for _, done := range s.applied.Actions {
		noted[done.Object] = true
	}
	for _, done := range s.client.written {
		if !noted[done.Object] {
			s.recordAction(done.Object, ssa.Action(done.Action))
		}
	}
}

func (s *synchronization) unchanged() map[string]bool {
	ids := make(map[string]bool, len(s.clearance.Unchanged))
	for _, id := range s.clearance.Unchanged {
		ids[id] = true
	}
	return ids
}
