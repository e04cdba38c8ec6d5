package prune

import (
	"maps"
	"slices"

	cliobject "github.com/fluxcd/cli-utils/pkg/object"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
	"github.com/sluice-gitops/sluice/stages/kit/target"
)

// Owners are Kustomizations and HelmReleases.
type Owners struct {
	Kustomizations []*api.Kustomization
	Releases       []*api.HelmRelease
}

// OwnersOf returns those whose inventories have any of the objects of a cluster. It leaves out the HelmReleases that no
// ChangePolicy selects, since no index leads to them.
func OwnersOf(snapshot Snapshot, cluster target.ClusterRef, objects kubeobj.Objects) (owners Owners) {
	ids := IDsOf(objects)
	byName := map[string]*api.Kustomization{}
	for id := range ids {
		for _, k := range snapshot.Claimants(Claim{Cluster: cluster, ID: id}) {
			byName[keyOf(k).String()] = k
		}
	}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		owners.Kustomizations = append(owners.Kustomizations, byName[name])
	}
	for _, release := range snapshot.HelmReleases() {
		if len(release.Status.Policies) == 0 || release.Status.Inventory == nil || clusterOfRelease(release) != cluster {
			continue
		}
		for _, entry := range release.Status.Inventory.Entries {
			if id, err := cliobject.ParseObjMetadata(entry.ID); err == nil && ids[id] {
				owners.Releases = append(owners.Releases, release)
				break
			}
		}
	}
	return owners
}

// IDsOf returns the ids that an inventory may list the objects by.
func IDsOf(objects kubeobj.Objects) map[ID]bool {
	ids := idSet{}
	for _, object := range objects {
		ids.add(object)
	}
	return ids
}
