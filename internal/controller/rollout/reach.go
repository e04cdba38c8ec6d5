package rollout

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/api/fleet"
)

// Reach is what a rollout would do to which clusters.
type Reach struct {
	// Digest changes with the rollout, with its clusters, and with the overrides that each of them gets.
	Digest string
	// Members has the member that each valid cluster should have.
	Members []*api.Kustomization
	// Next are the clusters that would be updated first. It is empty if all have had their turn.
	Next []Cluster
	// Emptied names the clusters that would lose their workloads.
	Emptied []string
}

// ReachOf returns the reach of [Observed.Target].
func ReachOf(f *fleet.Fleet, seen Observed) (reach Reach, _ error) {
	waves, err := assignWaves(f, seen)
	if err != nil {
		return reach, err
	}
	parts := map[string]string{}
	selected := map[string]bool{}
	for _, w := range waves {
		isFirst := len(reach.Next) == 0
		for _, e := range w.entries {
			selected[e.Name] = true
			if e.wanted != nil {
				parts[e.Name] = Variant(e.wanted) + " " + e.cluster.Secret
				reach.Members = append(reach.Members, e.wanted)
			}
			if isFirst && e.State == fleet.Pending {
				reach.Next = append(reach.Next, e.cluster)
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(seen.Members)) {
		if !selected[name] && DeletesWorkloads(f) && !isLeaving(seen.Members[name]) {
			reach.Emptied = append(reach.Emptied, name)
		}
	}
	reach.Digest = digestOf(parts, seen.Target.ID)
	return reach, nil
}

// WithTemplateOf returns the Fleet as it was at a snapshot, so that its rollout can go on while a newer template is held.
func WithTemplateOf(f *fleet.Fleet, snapshot *Snapshot) *fleet.Fleet {
	then := *f
	then.Spec.Template.Spec = snapshot.Template
	then.Spec.Overrides = snapshot.Overrides
	return &then
}

// WavesInForce returns the waves that ChangePolicies have let through or, with no admission, those of the spec.
func WavesInForce(f *fleet.Fleet, admission *fleet.Admission) []fleet.Wave {
	if admission != nil {
		return admission.Waves
	}
	return f.Spec.Waves
}

// DescribeWaves names the waves in their order, with what each makes the next wait for.
func DescribeWaves(waves []fleet.Wave) string {
	var names []string
	for _, w := range waves {
		var traits []string
		if w.Selector != nil {
			traits = append(traits, metav1.FormatLabelSelector(w.Selector))
		}
		if w.NeedsApproval {
			traits = append(traits, "needs approval")
		}
		if w.Soak != nil {
			traits = append(traits, "soak "+w.Soak.Duration.String())
		}
		names = append(names, strings.TrimSuffix(w.Name+" ("+strings.Join(traits, ", ")+")", " ()"))
	}
	return shorten(cmp.Or(strings.Join(names, ", "), "none"))
}
