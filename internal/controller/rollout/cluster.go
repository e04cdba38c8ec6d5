package rollout

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/sluice-gitops/sluice/api/fleet"
)

// The group and kind of Cluster API's clusters.
const (
	ClusterAPIGroup = "cluster.x-k8s.io"
	ClusterAPIKind  = "Cluster"
)

const clusterAPILabel = ClusterAPIGroup + "/cluster-name"

// ClusterAPISecret returns the name and label of the Secret in which Cluster API keeps a cluster's kubeconfig.
func ClusterAPISecret(cluster string) *metav1.ObjectMeta {
	return &metav1.ObjectMeta{Name: cluster + "-kubeconfig", Labels: labels.Set{clusterAPILabel: cluster}}
}

// Cluster is a cluster as its Secret describes it.
type Cluster struct {
	Name   string
	Secret string
	Labels labels.Set
	Agent  bool
	// InClusterAPI names the Cluster object, if any, that may have more labels.
	InClusterAPI string
}

// ClusterOf returns the cluster that a Secret stands for, if any.
func ClusterOf(secret metav1.Object) (Cluster, bool) {
	set := labels.Set(secret.GetLabels())
	cluster := Cluster{Secret: secret.GetName(), Labels: set, Agent: set[fleet.AgentLabel] == "true"}
	if name := set[clusterAPILabel]; name != "" && secret.GetName() == ClusterAPISecret(name).Name {
		cluster.InClusterAPI = name
	} else if !set.Has(fleet.ClusterLabel) {
		return Cluster{}, false
	}
	cluster.Name = cmp.Or(set[fleet.ClusterLabel], cluster.InClusterAPI, secret.GetName())
	return cluster, true
}

// Select returns the Fleet's clusters, by name.
func Select(f *fleet.Fleet, all []Cluster) ([]Cluster, error) {
	var selected []Cluster
	for _, cluster := range all {
		if chosen, err := selects(&f.Spec.ClusterSelector, cluster); err != nil {
			return nil, fmt.Errorf("spec.clusterSelector: %w", err)
		} else if chosen {
			selected = append(selected, cluster)
		}
	}
	slices.SortFunc(selected, func(a, b Cluster) int {
		return cmp.Or(strings.Compare(a.Name, b.Name), strings.Compare(a.Secret, b.Secret))
	})
	for i := 1; i < len(selected); i++ {
		a := selected[i-1]
		b := selected[i]
		if a.Name == b.Name {
			return nil, fmt.Errorf("the Secrets %s and %s both stand for the cluster %s", a.Secret, b.Secret, a.Name)
		}
	}
	return selected, nil
}

// selects is false for a nil selector.
func selects(selector *metav1.LabelSelector, cluster Cluster) (bool, error) {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	return err == nil && parsed.Matches(cluster.Labels), err
}
