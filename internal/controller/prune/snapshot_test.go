package prune_test

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/internal/controller/prune"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

// The model is its own snapshot.
var _ prune.Snapshot = (*cluster)(nil)

func (c *cluster) Kustomizations() (all []*api.Kustomization) {
	for _, o := range c.owners {
		all = append(all, o.Kustomization)
	}
	return all
}

func (c *cluster) Kustomization(name types.NamespacedName) *api.Kustomization {
	if o := c.owners[name.Name]; o != nil {
		return o.Kustomization
	}
	return nil
}

func (c *cluster) LiveGeneration(name types.NamespacedName) int64 {
	return cmp.Or(c.Kustomization(name), &api.Kustomization{}).Generation
}

func (c *cluster) Claimants(claim prune.Claim) []*api.Kustomization {
	entry := claim.ID.String()
	return slices.DeleteFunc(c.Kustomizations(), func(k *api.Kustomization) bool {
		listed := k.Status.Inventory != nil && slices.ContainsFunc(k.Status.Inventory.Entries, func(e kustomizev1.ResourceRef) bool { return e.ID == entry })
		return !listed || !slices.Contains(prune.Claims(k), claim)
	})
}

func (c *cluster) FleetMembers(types.NamespacedName) []*api.Kustomization { return nil }

func (c *cluster) InScope(*api.Kustomization) bool { return true }

func (c *cluster) LastRender(k *api.Kustomization) *prune.Render { return c.owners[k.Name].render }

func (c *cluster) CachedRender(*api.Kustomization) *prune.Render { return nil }

func (c *cluster) NewestRun(k *api.Kustomization) prune.PeerRun { return c.owners[k.Name].run.PeerRun }

func (c *cluster) LacksInputs(*api.Kustomization) bool { return false }

func (c *cluster) HasApplied(k *api.Kustomization) bool { return c.owners[k.Name].applied }

func (c *cluster) CannotApply(*api.Kustomization, prune.ID) bool { return false }

func (c *cluster) HadRight(*api.Kustomization, prune.ID) bool { return false }

func (c *cluster) Impersonates(*api.Kustomization) bool { return false }

func (c *cluster) Admitted(k *api.Kustomization) prune.RunStart { return c.owners[k.Name].admitted }

func (c *cluster) AppliedBefore(k *api.Kustomization, release *api.HelmRelease) prune.RunStart {
	for _, applied := range slices.Backward(c.owners[k.Name].applies) {
		if applied.at < c.chartOf(release).admitted {
			return applied.RunStart
		}
	}
	return prune.RunStart{}
}

func (c *cluster) FilesRead(k *api.Kustomization) filetree.Reads { return c.owners[k.Name].reads }

func (c *cluster) ChangedFiles(from, to string) ([]filetree.Change, bool) {
	if from == "" || to == "" {
		return nil, false
	}
	return filetree.Compare(c.revisionNamed(from).tree(), c.revisionNamed(to).tree()), true
}

func (c *cluster) EarlierRenders(func(kubeobj.Objects) bool) {}

func (c *cluster) PatchedOut() []prune.PatchedOut { return nil }

func (c *cluster) Tree(digest string) filetree.Tree { return c.revisionNamed(digest).tree() }

func (c *cluster) Words(digest, file string) []string {
	if text, found := c.revisionNamed(digest)[path.Dir(file)].texts[path.Base(file)]; found {
		return prune.WordsIn(text)
	}
	object := manifest(strings.TrimSuffix(path.Base(file), ".yaml"))
	return prune.WordsIn(fmt.Sprintf("{kind: %s, metadata: {name: %q}}", object.GetKind(), object.GetName()))
}

func (c *cluster) SameCluster(_, _ *api.Kustomization) bool { return c.oneCluster }

func (c *cluster) Source(*api.Kustomization) prune.SourceState { return prune.SourceState{} }
