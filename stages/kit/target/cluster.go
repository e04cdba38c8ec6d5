package target

import (
	"slices"

	"github.com/fluxcd/pkg/apis/meta"
)

// ClusterRef identifies the cluster that an object acts on, as far as its spec tells.
// Two objects act on the same cluster if their values are equal. The zero value is
// the cluster that holds the objects.
type ClusterRef struct {
	// Kind is Secret or ConfigMap.
	Kind      string
	Namespace string
	Name      string
	// Key is empty for the keys that are read by default.
	Key string
}

// ClusterOf returns the cluster that the spec.kubeConfig of an object in namespace leads to.
func ClusterOf(namespace string, kubeConfig *meta.KubeConfigReference) ClusterRef {
	switch {
	case kubeConfig == nil:
		return ClusterRef{}
	case kubeConfig.SecretRef != nil:
		cluster := ClusterRef{Kind: "Secret", Namespace: namespace, Name: kubeConfig.SecretRef.Name}
		if key := kubeConfig.SecretRef.Key; !slices.Contains(defaultKeys(), key) {
			cluster.Key = key
		}
		return cluster
	case kubeConfig.ConfigMapRef != nil:
		return ClusterRef{Kind: "ConfigMap", Namespace: namespace, Name: kubeConfig.ConfigMapRef.Name}
	}
	return ClusterRef{Kind: "Secret", Namespace: namespace} // the API server refuses it, but it is not the local cluster
}

// NameOf returns the namespace/name of what a spec.kubeConfig refers to, or "" for none. The log calls the cluster that.
func NameOf(namespace string, kubeConfig *meta.KubeConfigReference) string {
	if cluster := ClusterOf(namespace, kubeConfig); !cluster.IsLocal() {
		return cluster.Namespace + "/" + cluster.Name
	}
	return ""
}

// IsLocal reports whether c is the cluster that holds the objects.
func (c ClusterRef) IsLocal() bool { return c == ClusterRef{} }

// String returns a text that differs wherever the values do, for use in an index.
func (c ClusterRef) String() string { return c.Kind + "/" + c.Namespace + "/" + c.Name + "/" + c.Key }

// defaultKeys are where a Secret has its kubeconfig if the reference names no key, in order.
func defaultKeys() []string { return []string{"value", "value.yaml"} }
