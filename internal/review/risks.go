package review

import (
	"slices"

	"github.com/sluice-gitops/sluice/internal/controller/prune"
	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/internal/provenance/diff"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

// Risk is an object that a change deletes or replaces, or whose change the cluster would refuse.
type Risk struct {
	Object string      `json:"object"`
	Action diff.Action `json:"action"`
	// LosesData marks a volume, a claim, a namespace or a CRD.
	LosesData bool `json:"losesData,omitempty"`
	// Moves marks an update that takes the object from a Kustomization which prunes. Flux can delete it before its new owner has applied.
	Moves bool `json:"moves,omitempty"`
	// Held says why Sluice's delete guard, with its default settings, would wait for approval.
	Held string `json:"held,omitempty"`
}

// AddRisks lists the risks of the differences. The runs tell which deletions would be held, and may be nil.
func (c *Changes) AddRisks(before, after []*provenance.Run, underFlux bool) {
	var held map[*provenance.Object]string
	if !underFlux {
		held = heldDeletions(c.Differences, before, after)
	}
	for _, difference := range c.Differences {
		if underFlux && movesFromPruning(difference) {
			kind, _ := difference.Is.Resource()
			c.Risks = append(c.Risks, Risk{Object: difference.Object, Action: diff.Update, LosesData: kubeobj.HoldsData(kind), Moves: true})
		}
		if !slices.Contains([]diff.Action{diff.Prune, diff.Recreate, diff.Refuse}, difference.Action) {
			continue
		}
		risk := Risk{Object: difference.Object, Action: difference.Action, LosesData: difference.LosesData, Held: held[difference.Was]}
		if difference.Action == diff.Recreate && difference.LosesData && !underFlux {
			risk.Held = "it would replace an object that holds data"
		}
		c.Risks = append(c.Risks, risk)
	}
}

func movesFromPruning(difference diff.Difference) bool {
	if difference.Action != diff.Update || difference.Was == nil || difference.Was.HasFluxMarker("/prune", "disabled") {
		return false
	}
	from := difference.Was.Run()
	to := difference.Is.Run()
	return from.IsKustomization() && from.Spec.Kustomization.Prune && !to.Spec.Plain && from.Label() != to.Label()
}

// heldDeletions asks the delete guard about the deletions of each run that stays. What such a deletion takes with it is held too.
func heldDeletions(differences []diff.Difference, before, after []*provenance.Run) map[*provenance.Object]string {
	deleted := map[*provenance.Run][]*provenance.Object{}
	for _, difference := range differences {
		if difference.Action == diff.Prune && difference.Was != nil {
			deleted[difference.Was.Run()] = append(deleted[difference.Was.Run()], difference.Was)
		}
	}
	held := map[*provenance.Object]string{}
	for _, run := range before {
		successor := successorOf(run, after)
		if len(deleted[run]) == 0 || successor == nil || run.IsResourceSet() { // Flux Operator deletes a ResourceSet's objects
			continue
		}
		var removals []prune.Removal
		var taken [][]*provenance.Object
		for _, o := range deleted[run] {
			removal := prune.Removal{ID: idOf(o)}
			objects := []*provenance.Object{o}
			for _, below := range runsOf(o, before) {
				removal.Takes = append(removal.Takes, prune.Loss{Owner: below.Name, IDs: idsOf(deleted[below]), OutOf: len(below.Rendered())})
				objects = append(objects, deleted[below]...)
			}
			removals = append(removals, removal)
			taken = append(taken, objects)
		}
		inventory := prune.Inventory{Size: len(run.Rendered()), Emptied: len(successor.Rendered()) == 0}
		for i, reason := range prune.DefaultPolicy().Judge(removals, inventory, idsOf(successor.Rendered())) {
			for _, o := range taken[i] {
				held[o] = reason
			}
		}
	}
	return held
}

// runsOf returns the run of a Kustomization or a HelmRelease, and those below it.
func runsOf(o *provenance.Object, runs []*provenance.Run) []*provenance.Run {
	for _, run := range runs {
		if run.Parent == o.Run() && !run.IsResourceSet() && run.OwnerKind()+"/"+run.Name == o.Identity().String() {
			return provenance.Subtree(runs, run.Label())
		}
	}
	return nil
}

func idOf(o *provenance.Object) prune.ID {
	kind, name := o.Resource()
	return prune.ID{GroupKind: kind, Namespace: o.Namespace(), Name: name}
}

func idsOf(objects []*provenance.Object) (ids []prune.ID) {
	for _, o := range objects {
		ids = append(ids, idOf(o))
	}
	return ids
}
