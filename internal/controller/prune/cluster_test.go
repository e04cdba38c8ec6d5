package prune_test

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/fluxcd/pkg/apis/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/internal/controller/decision"
	"github.com/sluice-gitops/sluice/internal/controller/prune"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

const namespace = "ns"

// cluster is a model of a cluster, its log and its workers. The real decision and the real prune plan drive it.
type cluster struct {
	policy prune.Policy
	now    time.Time
	// oneCluster says that all kubeconfigs lead to the same cluster.
	oneCluster bool
	// editRelease, if set, changes what a plan sees of each HelmRelease.
	editRelease      func(*api.HelmRelease)
	leavesHelmToFlux bool
	// charts and changes are set by the tests of moves to and from a release.
	charts  []*chart
	changes map[string]prune.Changes
	// sequence orders runs, and numbers UIDs.
	sequence  uint64
	revisions []revision

	owners map[string]*owner
	// planning is the owner whose plan is being made.
	planning *owner
	// objects has the name in each workload's owner labels.
	objects map[string]string
	deleted []string
	// orphaned are the objects of Kustomizations that were deleted while suspended, which Flux leaves too.
	orphaned map[string]bool
	force    force
}

// owner is a Kustomization with its part of the log.
type owner struct {
	*api.Kustomization
	run      run
	render   *prune.Render
	reads    filetree.Reads
	admitted prune.RunStart
	applied  bool
	applies  []finishedApply
	rollback rollback
}

type finishedApply struct {
	prune.RunStart
	at uint64
}

type run struct {
	prune.PeerRun
	prune.RunStart
	phase     decision.Phase
	started   time.Time
	deleting  bool
	rollsBack bool
	ended     bool
	objects   kubeobj.Objects
	plan      prune.Plan
	// notReplaced has the ids that apply left, since force was not allowed to delete them.
	notReplaced []string
}

func newCluster(policy prune.Policy, first revision) *cluster {
	c := &cluster{
		policy: policy, now: time.Unix(0, 0), revisions: []revision{first},
		owners: map[string]*owner{}, objects: map[string]string{}, orphaned: map[string]bool{},
		force: force{immutable: map[string]int{}, consent: map[string]bool{}},
	}
	c.create("root", "root")
	return c
}

func (c *cluster) next() uint64 {
	c.sequence++
	return c.sequence
}

func (c *cluster) create(name, dir string) *owner {
	k := &api.Kustomization{ObjectMeta: metav1.ObjectMeta{
		Namespace: namespace, Name: name, UID: types.UID(fmt.Sprint(c.next())), Generation: 1, CreationTimestamp: metav1.NewTime(c.now),
	}}
	k.Spec.Path = dir
	k.Spec.Prune = true
	k.Spec.Timeout = &metav1.Duration{Duration: 5 * time.Minute}
	k.Spec.SourceRef = kustomizev1.CrossNamespaceSourceReference{Kind: "GitRepository", Name: "repo"}
	c.owners[name] = &owner{Kustomization: k}
	return c.owners[name]
}

func (c *cluster) names() []string { return slices.Sorted(maps.Keys(c.owners)) }

func (c *cluster) head() revision { return c.revisions[len(c.revisions)-1] }

func (c *cluster) headName() string { return strconv.Itoa(len(c.revisions) - 1) }

func (c *cluster) revisionNamed(name string) revision {
	i, _ := strconv.Atoi(name)
	return c.revisions[i]
}

func (c *cluster) commit(change func(revision)) {
	next := c.head().clone()
	change(next)
	c.revisions = append(c.revisions, next)
}

func (c *cluster) suspend(name string, suspended bool) {
	if o := c.owners[name]; o.Spec.Suspend != suspended {
		o.Spec.Suspend = suspended
		o.Generation++
	}
}

func (c *cluster) approve(name string) {
	if o := c.owners[name]; o.Status.Deletions != nil {
		o.Annotations = map[string]string{api.ApproveAnnotation: o.Status.Deletions.Approval}
		c.force.noteConsent(o.Status.Deletions)
	}
}

// restart cuts the runs short that a controller may supersede. With loseLog, it comes back with an empty log.
func (c *cluster) restart(loseLog bool) {
	for _, o := range c.owners {
		if loseLog {
			*o = owner{Kustomization: o.Kustomization}
		} else if o.run.phase != decision.Writing {
			o.run.phase = decision.Ended
		}
	}
}

// step lets a worker or the controller take one step for a Kustomization, and reports whether it did anything.
func (c *cluster) step(name string, applyFails bool) bool {
	o := c.owners[name]
	switch {
	case o == nil:
		return false
	case o.run.phase == decision.Rendering:
		c.render(o)
	case o.run.phase == decision.Writing:
		c.apply(o, applyFails)
	default:
		return c.reconcile(o)
	}
	return true
}

// settle takes steps until none is left, and reports false if they never end.
func (c *cluster) settle() bool {
	for range 200 {
		busy := false
		for _, name := range c.names() {
			busy = c.step(name, false) || busy
		}
		if !busy {
			return true
		}
	}
	return false
}

func (o *owner) markReady(status metav1.ConditionStatus) {
	o.Status.Conditions = []metav1.Condition{{Type: meta.ReadyCondition, Status: status}}
}

func (o *owner) end(failed bool) {
	o.run.phase = decision.Ended
	o.run.ended = true
	o.run.Failed = failed
	o.markReady(map[bool]metav1.ConditionStatus{true: metav1.ConditionFalse, false: metav1.ConditionTrue}[failed])
}

func (c *cluster) render(o *owner) {
	files := c.revisionNamed(o.run.Tree)
	if files[o.Spec.Path].broken {
		o.end(true)
		return
	}
	o.run.objects, o.reads = files.render(o.Spec.Path)
	o.render = new(prune.Summarize(o.Kustomization, o.run.objects))
	o.render.Generation = o.run.Generation
	o.render.RunStart = o.run.RunStart
	o.render.Sequence = c.next()
	o.run.phase = decision.AtGate
}

func (c *cluster) plan(o *owner) prune.Plan {
	render := o.render
	if o.run.deleting {
		render = new(prune.Summarize(o.Kustomization, nil))
	}
	c.planning = o
	return prune.NewPlan(c, prune.Request{
		Self: o.Kustomization, Render: render, SourceRevision: c.headName(), Policy: c.policy, Now: c.now,
		Run: prune.Run{
			ID: fmt.Sprint(o.run.Sequence), Started: o.run.started, Applied: o.run.PassedApply, Rollback: o.run.rollsBack,
			NotReplaced: o.run.notReplaced, Objects: o.run.Tree, Cause: "revision " + o.run.Tree,
		},
	})
}

func (c *cluster) reconcile(o *owner) bool {
	deleting := o.DeletionTimestamp != nil
	seen := decision.Observation{
		State: decision.State{
			Deleting: deleting, NeedsCleanup: prune.DeletesObjects(o.Kustomization), Suspended: o.Spec.Suspend,
			Run: decision.Run{
				Phase: o.run.phase, Owned: o.run.UID == o.UID, Failed: o.run.Failed,
				PassedGate: o.run.PassedGate, Applied: o.run.PassedApply && !o.run.deleting,
			},
		},
		Inputs: &decision.Inputs{}, Dependencies: &decision.Dependencies{}, Drift: &decision.Followup{}, Schedule: &decision.Followup{},
		Repair: &decision.Repair{}, Repairing: new(false),
	}
	rechecked := c.recheckRollback(o)
	tree, rollsBack := c.wantedTree(o)
	newRevision := !deleting && (o.run.Tree != tree || o.run.rollsBack != rollsBack)
	if newRevision || o.run.Generation != o.Generation || o.run.deleting != deleting {
		seen.Inputs.Change = decision.SourceChanged
	}
	if failedInApply := o.run.Failed && o.run.PassedGate; failedInApply || !o.run.ended {
		seen.Schedule.Trigger = decision.Retry
	}
	before := o.Status.Deletions
	var plan prune.Plan
	next := decision.Decide(seen)
	if next.Action == decision.Observe {
		plan = c.plan(o)
		seen.Admission = &decision.Admission{PeersRendering: plan.Peers == prune.Rendering}
		if next.Fact == decision.PruningFact {
			o.Status.Deletions = plan.Deletions
			seen.Pruning = &decision.Followup{Trigger: c.followup(o, plan)}
		}
		next = decision.Decide(seen)
	}
	return c.act(o, next, plan) || rechecked || !reflect.DeepEqual(before, o.Status.Deletions)
}

// followup finds deletions that have become due, and objects that have changed hands.
func (c *cluster) followup(o *owner, plan prune.Plan) decision.Trigger {
	if len(plan.Delete)+len(plan.Replace)+len(plan.ToRelease) > 0 {
		return decision.DeletionsDue
	}
	for _, group := range plan.Deletions.In(api.DeletionMoving) {
		for _, object := range group.Objects {
			kind, _, _ := strings.Cut(object, "/")
			if c.ownerOf(kind, path.Base(object)) != o.Name {
				return decision.Handover
			}
		}
	}
	for i, entry := range o.run.objects.Inventory() {
		holder := namespace + "/" + c.ownerOf(o.run.objects[i].GetKind(), o.run.objects[i].GetName())
		yielded := slices.Contains(o.run.plan.Contested.ByObject()[entry.ID], holder)
		if yielded && !slices.Contains(plan.Contested.ByObject()[entry.ID], holder) {
			return decision.Handover
		}
	}
	return ""
}

func (c *cluster) act(o *owner, next decision.Decision, plan prune.Plan) bool {
	switch next.Action {
	case decision.Finalize:
		for _, id := range prune.InventoryOf(o.Kustomization) {
			c.orphaned[id.Name] = c.orphaned[id.Name] || o.Spec.Suspend
		}
		delete(c.owners, o.Name)
	case decision.Suspend:
		superseded := o.run.phase != decision.Ended
		o.run.phase = decision.Ended
		return superseded
	case decision.Start:
		tree, rollsBack := c.wantedTree(o)
		o.run = run{
			PeerRun:   prune.PeerRun{UID: o.UID, Generation: o.Generation, Revision: tree},
			RunStart:  prune.RunStart{Sequence: c.next(), Revision: tree, Tree: tree},
			rollsBack: rollsBack,
			phase:     decision.Rendering, started: c.now, deleting: o.DeletionTimestamp != nil,
		}
		if o.run.deleting {
			o.run.phase = decision.AtGate
		}
	case decision.Admit:
		inventory := cmp.Or(o.Status.Inventory, &kustomizev1.ResourceInventory{})
		o.Status.Inventory = &kustomizev1.ResourceInventory{Entries: kubeobj.MergeInventories(inventory.Entries, o.run.objects.Inventory())}
		o.Status.Deletions = plan.Deletions
		o.markReady(metav1.ConditionUnknown)
		o.admitted = o.run.RunStart
		o.applied = false
		o.run.plan = plan
		o.run.PassedGate = true
		o.run.phase = decision.Writing
	default:
		return false
	}
	return true
}

// ownerOf returns the name in an object's owner labels, or "" if the object does not exist.
func (c *cluster) ownerOf(kind, name string) string {
	if kind != kustomizev1.KustomizationKind {
		return c.objects[name]
	}
	if child := c.owners[name]; child != nil {
		parent, _ := kubeobj.ParentOf(child)
		return parent.Name
	}
	return ""
}

// apply does what the apply stage does with a clearance. If it fails, it has written only its first object.
func (c *cluster) apply(o *owner, fails bool) {
	rivals := o.run.plan.Contested.ByObject()
	inventory := o.run.objects.Inventory()
	for i, object := range o.run.objects {
		yields := slices.Contains(rivals[inventory[i].ID], namespace+"/"+c.ownerOf(object.GetKind(), object.GetName()))
		if !yields && c.forces(o, object.GetName(), inventory[i].ID) {
			c.write(o, object)
		}
		if fails {
			o.end(true)
			return
		}
	}
	rendered := slices.Clone(inventory)
	for i, id := range prune.InventoryOf(o.Kustomization) {
		entry := o.Status.Inventory.Entries[i]
		switch {
		case slices.Contains(rendered, entry) || c.ownerOf(id.GroupKind.Kind, id.Name) != o.Name:
		case o.run.plan.HandOver[entry.ID] != "" && id.GroupKind.Kind != kustomizev1.KustomizationKind:
			c.objects[id.Name] = path.Base(o.run.plan.HandOver[entry.ID])
		case o.run.plan.ToRelease[entry.ID] != "":
			c.objects[id.Name] = path.Base(o.run.plan.ToRelease[entry.ID])
		case slices.Contains(o.run.plan.Delete, entry.ID):
			c.delete(id)
		case !o.run.deleting:
			inventory = append(inventory, entry)
		}
	}
	o.Status.Inventory = &kustomizev1.ResourceInventory{Entries: inventory}
	o.Status.LastAppliedRevision = o.run.Tree
	o.applied = true
	o.applies = append(o.applies, finishedApply{RunStart: o.run.RunStart, at: c.sequence})
	o.rollback.targets = append(o.rollback.targets, o.run.RunStart)
	o.run.PassedApply = true
	o.end(false)
}

func (c *cluster) write(by *owner, object *unstructured.Unstructured) {
	if c.ownerOf(object.GetKind(), object.GetName()) == "" {
		by.rollback.created = append(by.rollback.created, creation{name: object.GetName(), run: by.run.Sequence})
	}
	if !kubeobj.IsFluxKustomization(object) {
		c.objects[object.GetName()] = by.Name
		return
	}
	dir, _, _ := unstructured.NestedString(object.Object, "spec", "path")
	child := c.owners[object.GetName()]
	if child == nil {
		child = c.create(object.GetName(), dir)
	}
	labelled := object.DeepCopy()
	kubeobj.SetOwnerLabels(labelled, namespace, by.Name)
	child.Labels = labelled.GetLabels()
}

func (c *cluster) delete(id prune.ID) {
	if id.GroupKind.Kind == kustomizev1.KustomizationKind {
		c.owners[id.Name].DeletionTimestamp = new(metav1.NewTime(c.now.Add(time.Second)))
		return
	}
	if isClaim(id.Name) {
		c.force.noteLoss(id.Name, false)
	}
	delete(c.objects, id.Name)
	c.deleted = append(c.deleted, id.Name)
	if release := releaseOf(id.Name); release != "" {
		c.uninstall(release)
	}
}

// states returns the state of each stale object, by its name alone.
func (c *cluster) states() map[string]api.DeletionState {
	states := map[string]api.DeletionState{}
	for _, o := range c.owners {
		for _, group := range o.Status.Deletions.In() {
			for _, object := range group.Objects {
				if name := path.Base(object); !states[name].NeedsApproval() { // its former owner may list it as moving
					states[name] = group.State
				}
			}
		}
	}
	return states
}
