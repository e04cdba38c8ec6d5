package preview

import (
	"cmp"
	"strings"

	"github.com/sluice-gitops/sluice/internal/controller/rollout"
	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

// catalog holds the rendered objects that a Kustomization can refer to. It
// stands in for the cluster.
type catalog map[objectKey]*provenance.Object

type objectKey struct{ cluster, kind, namespace, name string }

func (k objectKey) String() string { return k.kind + "/" + k.namespace + "/" + k.name }

// sibling returns the key of another object of the same kind, in the same namespace.
func (k objectKey) sibling(name string) objectKey {
	k.name = name
	return k
}

func (c catalog) add(cluster string, run *provenance.Run) {
	for _, rendered := range run.Rendered() {
		object := rendered.Final
		key := objectKey{cluster, object.GetKind(), cmp.Or(object.GetNamespace(), run.ReleaseNamespace(), fluxNamespace), object.GetName()}
		switch object.GroupVersionKind().Group {
		case "", "source.toolkit.fluxcd.io":
			c.addOnce(key, rendered)
		case rollout.ClusterAPIGroup:
			if key.kind == rollout.ClusterAPIKind {
				c.addOnce(key, rendered)
			}
		case kubeobj.OperatorGroup:
			if key.kind == inputProviderKind {
				c.addOnce(key, rendered)
			}
		case "source.extensions.fluxcd.io":
			for _, artifact := range decodeGenerator(object).Artifacts {
				c.addOnce(objectKey{cluster, externalArtifactKind, key.namespace, artifact.Name}, rendered)
			}
		}
	}
}

func (c catalog) addOnce(key objectKey, object *provenance.Object) {
	if c[key] == nil {
		c[key] = object
	}
}

// data returns the ConfigMap or Secret that has the data of the one at key, or nil. A ResourceSet can copy data from another.
func (c catalog) data(key objectKey) *provenance.Object {
	object := c[key]
	if object == nil || !object.Run().IsResourceSet() {
		return object
	}
	if namespace, name, isCopy := strings.Cut(object.Final.GetAnnotations()[kubeobj.OperatorGroup+"/copyFrom"], "/"); isCopy {
		return c[objectKey{key.cluster, key.kind, namespace, name}]
	}
	return object
}
