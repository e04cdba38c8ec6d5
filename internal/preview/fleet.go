package preview

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/api/fleet"
	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/internal/controller/rollout"
	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/internal/validate"
	"github.com/sluice-gitops/sluice/stages"
)

// FleetCluster is a cluster to render Fleets for.
type FleetCluster struct {
	Name string
	// Labels override the labels that the tree gives the cluster.
	Labels labels.Set
}

// members returns the Kustomizations that the Fleets in the newest render of n make for the clusters asked for.
func (w *walk) members(n *node, known catalog) (members []*node) {
	result := w.results[n.key]
	if result == nil || n.problem != "" {
		return nil
	}
	for _, object := range result.run.Rendered() {
		if object.Final.GetKind() != fleet.Kind || object.Final.GroupVersionKind().Group != fleet.Group {
			continue
		}
		if len(w.FleetClusters) == 0 {
			n.noteFleet(stages.FleetUnrendered, object, "", "%s is rendered only for a cluster; name one with --fleet-cluster", object.Name())
		}
		for _, asked := range w.FleetClusters {
			if member := w.newMember(n, object, asked, known); member != nil {
				members = append(members, member)
			}
		}
	}
	return members
}

func (n *node) noteFleet(code stages.Code, written *provenance.Object, pointer, format string, args ...any) {
	n.fleetNotes = append(n.fleetNotes, stages.Finding{Code: code, Severity: stages.Note, At: written.Position(pointer), Message: fmt.Sprintf(format, args...)})
}

// newMember returns nil if the Fleet does not select the cluster.
func (w *walk) newMember(parent *node, written *provenance.Object, asked FleetCluster, known catalog) *node {
	f, err := decodeFleet(written.Final)
	n := &node{parent: parent, declared: written, key: bus.Key{
		Cluster: w.destination(parent), Kind: kustomizev1.KustomizationKind, Namespace: f.Namespace, Name: rollout.MemberName(f, asked.Name),
	}}
	clusters := known.clustersNamed(n.key, asked)
	if len(clusters) == 0 {
		clusters = []rollout.Cluster{{Name: asked.Name, Secret: asked.Name, Labels: labels.Merge(labels.Set{fleet.ClusterLabel: ""}, asked.Labels)}}
		if len(asked.Labels) == 0 {
			parent.noteFleet(stages.ClusterAssumed, written, "/spec/clusterSelector",
				"the tree has no Secret for the cluster %s in %s, so it has no labels; give them as --fleet-cluster %[1]s,KEY=VALUE", asked.Name, f.Namespace)
		}
	}
	if err == nil {
		clusters, err = rollout.Select(f, clusters)
	}
	if err == nil && len(clusters) == 0 {
		parent.noteFleet(stages.FleetUnrendered, written, "/spec/clusterSelector", "%s does not select the cluster %s", written.Name(), asked.Name)
		return nil
	}
	if err == nil {
		n.member, err = rollout.Member(f, clusters[0], fleet.Rollout{})
	}
	if err == nil {
		err = validate.KustomizationSchema(&n.member.Spec)
	}
	if err != nil {
		n.member = &api.Kustomization{Spec: api.KustomizationSpec{Member: &api.Membership{Fleet: f.Name, Cluster: asked.Name}}}
		n.problem = fmt.Sprintf("%s: %s is invalid: %s", written.Position(""), written.Name(), err)
	}
	n.inputs.spec.Kustomization = n.member.Spec
	n.dependsOn = n.member.Spec.DependsOn
	n.kubeConfig = n.member.Spec.KubeConfig
	return n
}

// decodeFleet returns a Fleet with its name set, even with an error.
func decodeFleet(object *unstructured.Unstructured) (*fleet.Fleet, error) {
	f := &fleet.Fleet{ObjectMeta: metav1.ObjectMeta{Namespace: cmp.Or(object.GetNamespace(), fluxNamespace), Name: object.GetName()}}
	fields, _ := object.DeepCopy().Object["spec"].(map[string]any)
	template, _, _ := unstructured.NestedFieldNoCopy(fields, "template", "spec")
	if spec, isMap := template.(map[string]any); isMap {
		dropUnresolvedSettings(spec)
	}
	err := decodeFields(fields, &f.Spec)
	if err == nil && fields["clusterSelector"] == nil {
		err = errors.New("it needs spec.clusterSelector; {} picks all clusters")
	}
	return f, err
}

// clustersNamed returns what the tree says of a cluster, in the cluster and namespace of where.
func (c catalog) clustersNamed(where bus.Key, asked FleetCluster) (clusters []rollout.Cluster) {
	secrets := map[string]metav1.Object{}
	for key, object := range c {
		if key.cluster != where.Cluster || key.namespace != where.Namespace {
			continue
		}
		// Cluster API's Cluster object gives its labels to a Secret that Git does not hold.
		if kubeconfig := rollout.ClusterAPISecret(key.name); key.kind == rollout.ClusterAPIKind && secrets[kubeconfig.Name] == nil {
			secrets[kubeconfig.Name] = kubeconfig
		} else if key.kind == "Secret" {
			secrets[key.name] = object.Final
		}
	}
	for _, name := range slices.Sorted(maps.Keys(secrets)) {
		cluster, isCluster := rollout.ClusterOf(secrets[name])
		if !isCluster || cluster.Name != asked.Name {
			continue
		}
		if object := c[objectKey{where.Cluster, rollout.ClusterAPIKind, where.Namespace, cluster.InClusterAPI}]; object != nil {
			cluster.Labels = labels.Merge(object.Final.GetLabels(), cluster.Labels)
		}
		cluster.Labels = labels.Merge(cluster.Labels, asked.Labels)
		clusters = append(clusters, cluster)
	}
	return clusters
}
