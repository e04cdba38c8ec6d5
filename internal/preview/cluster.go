package preview

import "github.com/sluice-gitops/sluice/stages/kit/target"

// clusterNames has the cluster that each name was given to.
type clusterNames map[string]target.ClusterRef

// nameOf returns namespace/name of the cluster's Secret or ConfigMap. If another
// cluster has that name already, it adds what tells the two apart.
func (names clusterNames) nameOf(cluster target.ClusterRef) string {
	name := cluster.Namespace + "/" + cluster.Name
	if holder, taken := names[name]; !taken || holder == cluster {
		names[name] = cluster
		return name
	}
	if cluster.Key != "" {
		return name + ":" + cluster.Key
	}
	return cluster.Kind + "/" + name
}

// destination names the cluster that the node's objects go to.
func (w *walk) destination(n *node) string {
	if n.member != nil {
		return n.key.Namespace + "/" + n.member.Spec.Member.Cluster // as in the log
	}
	if cluster := n.target(); cluster.Name != "" {
		return w.clusters.nameOf(cluster)
	}
	return n.key.Cluster
}

// target returns the cluster that the node's own spec.kubeConfig leads to.
func (n *node) target() target.ClusterRef { return target.ClusterOf(n.key.Namespace, n.kubeConfig) }

// clusterID returns the node's [provenance.Run.ClusterID]. A node with no kubeconfig has its parent's.
func (n *node) clusterID() string {
	for ; n != nil; n = n.parent {
		if cluster := n.target(); cluster.Name != "" {
			return cluster.String()
		}
	}
	return ""
}
