package rollout

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sluice-gitops/sluice/api/changepolicy"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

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
	// TimeZone is as the Secret's annotation has it.
	TimeZone string
	// InClusterAPI names the Cluster object, if any, that may have more labels.
	InClusterAPI string
	// Fault says why the cluster can have no member.
	Fault string
	// Claimants are the Secrets that stand for a cluster with a fault.
	Claimants []string
}

// ClusterOf returns the cluster that a Secret stands for, if any.
func ClusterOf(secret metav1.Object) (Cluster, bool) {
	set := labels.Set(secret.GetLabels())
	cluster := Cluster{Secret: secret.GetName(), Labels: set, Agent: set[fleet.AgentLabel] == "true"}
	cluster.TimeZone = secret.GetAnnotations()[changepolicy.TimeZoneAnnotation]
	if name := set[clusterAPILabel]; name != "" && secret.GetName() == ClusterAPISecret(name).Name {
		cluster.InClusterAPI = name
	} else if !set.Has(fleet.ClusterLabel) {
		return Cluster{}, false
	}
	cluster.Name = cmp.Or(set[fleet.ClusterLabel], cluster.InClusterAPI, secret.GetName())
	return cluster, true
}

// Select returns the Fleet's clusters, by name. A name that several Secrets claim is one cluster, with a fault.
func Select(f *fleet.Fleet, all []Cluster) ([]Cluster, error) {
	byName := map[string][]Cluster{}
	for _, cluster := range all {
		if chosen, err := selects(&f.Spec.ClusterSelector, cluster); err != nil {
			return nil, fmt.Errorf("spec.clusterSelector: %w", err)
		} else if chosen {
			byName[cluster.Name] = append(byName[cluster.Name], cluster)
		}
	}
	var selected []Cluster
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		selected = append(selected, merge(f, byName[name]))
	}
	return selected, nil
}

func merge(f *fleet.Fleet, claims []Cluster) Cluster {
	slices.SortFunc(claims, func(a, b Cluster) int { return strings.Compare(a.Secret, b.Secret) })
	cluster := claims[0]
	switch faults := validation.IsDNS1123Subdomain(MemberName(f, cluster.Name)); {
	case len(faults) > 0:
		cluster.Fault = fmt.Sprintf("the Secret %s names its cluster %q, which cannot be part of an object's name: %s", cluster.Secret, cluster.Name, faults[0])
	case len(claims) > 1:
		cluster.Fault = fmt.Sprintf("the Secrets %s and %s both stand for the cluster %s", cluster.Secret, claims[1].Secret, cluster.Name)
	default:
		return cluster
	}
	for _, claim := range claims {
		cluster.Claimants = append(cluster.Claimants, claim.Secret)
	}
	return cluster
}

// selects is false for a nil selector.
func selects(selector *metav1.LabelSelector, cluster Cluster) (bool, error) {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	return err == nil && parsed.Matches(cluster.Labels), err
}
