package helmspec

import (
	"cmp"

	"github.com/sluice-gitops/sluice/api"
)

// Identity tells the Helm releases of one cluster apart. Two HelmReleases with the same identity manage one release.
type Identity struct {
	Name             string
	Namespace        string
	StorageNamespace string
}

// DesiredIdentity returns the release that a HelmRelease's spec asks for.
func DesiredIdentity(release *api.HelmRelease) Identity {
	spec := release.Spec.HelmReleaseSpec
	return Identity{
		Name:             ReleaseName(spec, release.Name),
		Namespace:        ReleaseNamespace(spec, release.Namespace),
		StorageNamespace: cmp.Or(spec.StorageNamespace, release.Namespace),
	}
}

// InstalledIdentity returns the release that a HelmRelease's status describes, if there is one.
func InstalledIdentity(release *api.HelmRelease) (_ Identity, found bool) {
	history := release.Status.History.DeepCopy() // Latest sorts in place, and the object may be a cache's
	latest := history.Latest()
	if latest == nil || release.Status.InstalledStorageNamespace() == "" {
		return Identity{}, false
	}
	return Identity{Name: latest.Name, Namespace: latest.Namespace, StorageNamespace: release.Status.InstalledStorageNamespace()}, true
}
