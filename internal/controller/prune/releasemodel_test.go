package prune_test

import (
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/internal/controller/prune"
)

// releaseOf returns the release of a HelmRelease, whose name is such as "hr1.pvc". It returns "" for any other object.
// A release has two objects: a ConfigMap, and the object of the release's own name.
func releaseOf(name string) string {
	_, release, _ := strings.Cut(name, ".")
	return release
}

func (c *cluster) HelmRelease(name types.NamespacedName) (*api.HelmRelease, bool) {
	if c.objects[name.Name] == "" {
		return nil, false
	}
	release := &api.HelmRelease{ObjectMeta: metav1.ObjectMeta{Namespace: name.Namespace, Name: name.Name}}
	release.Spec.ReleaseName = releaseOf(name.Name)
	release.Status.StorageNamespace = namespace
	release.Status.History = helmv2.Snapshots{{Name: release.Spec.ReleaseName, Namespace: namespace}}
	release.Status.Inventory = &helmv2.ResourceInventory{}
	for _, id := range idsOf("config " + release.Spec.ReleaseName) {
		release.Status.Inventory.Entries = append(release.Status.Inventory.Entries, helmv2.ResourceRef{ID: id})
	}
	if c.editRelease != nil {
		c.editRelease(release)
	}
	return release, !c.leavesHelmToFlux
}

func (c *cluster) RenderedHelmReleases(k *api.Kustomization) []*api.HelmRelease {
	o := c.owners[k.Name]
	objects, _ := c.revisionNamed(o.render.Tree).render(o.Spec.Path)
	return prune.HelmReleasesIn(objects)
}

// uninstall counts the release of a deleted HelmRelease as deleted, unless another HelmRelease asks for it.
func (c *cluster) uninstall(release string) {
	for name := range c.objects {
		if releaseOf(name) == release {
			return
		}
	}
	c.deleted = append(c.deleted, release)
}
