package preview

import (
	"context"
	"errors"
	"path"
	"reflect"
	"slices"

	"github.com/sluice-gitops/sluice/api/changepolicy"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"golang.org/x/sync/errgroup"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

// RenderChange renders two revisions of one cluster, as far as their differences can reach. It returns no runs if the
// text of the files shows that none can. Otherwise it renders a run if its files, spec or variables differ, if it may
// lead to other runs, or if it may have an input of a run that is rendered. Every other run is [provenance.Run.Unreached].
func (b *Batch) RenderChange(ctx context.Context, before, after Options) (was, is []*provenance.Run, _ error) {
	c := &change{sides: [2]*side{{walk: b.newWalk(after)}, {walk: b.newWalk(before)}}, reached: map[bus.Key]bool{}}
	kinds, err := c.leadingKinds(ctx)
	if err != nil {
		return nil, nil, err
	}
	if isUnreached, err := c.missesCluster(ctx, kinds); isUnreached || err != nil {
		return nil, nil, err
	}
	for {
		c.discover()
		if err := c.markUnreached(ctx, kinds); err != nil {
			return nil, nil, err
		}
		settled := true
		for _, s := range c.sides { // one after the other, so that the second reuses the renders of the first
			due := s.due(s.nodes)
			settled = settled && len(due) == 0
			if err := s.renderAll(ctx, due, len(s.nodes)); err != nil {
				return nil, nil, err
			}
		}
		if settled {
			return c.sides[1].runs(c.sides[1].nodes), c.sides[0].runs(c.sides[0].nodes), nil
		}
	}
}

// change is one call of RenderChange.
type change struct {
	sides [2]*side
	// reached has the nodes that must be rendered. It only grows, so the rounds end.
	reached map[bus.Key]bool
}

// side is the walk of one revision.
type side struct {
	*walk
	nodes      []*node
	footprints map[bus.Key]*knownFootprint
}

// knownFootprint is a footprint, and the inputs that it holds for.
type knownFootprint struct {
	footprint
	inputs inputs
}

// discover lists the nodes of both sides. If the change gives the cluster's own Kustomization another path, the cluster goes there.
func (c *change) discover() {
	after := c.sides[0]
	before := c.sides[1]
	before.nodes = before.discover()
	if top := before.nodes[0]; top.isKustomization() && top.parent == nil {
		after.root = top.key
	}
	after.nodes = after.discover()
}

// markUnreached decides which nodes of both sides need no render, as far as the renders so far can tell.
func (c *change) markUnreached(ctx context.Context, kinds []string) error {
	if len(c.sides[0].FleetClusters) > 0 {
		return nil // any Secret may add a cluster
	}
	for _, s := range c.sides {
		if err := s.measure(ctx, c.reached); err != nil {
			return err
		}
	}
	for count := -1; count != len(c.reached); {
		count = len(c.reached)
		kinds = slices.Compact(slices.Sorted(slices.Values(slices.Concat(kinds, c.lackedKinds()))))
		c.reach(c.sides[0], c.sides[1], kinds)
		c.reach(c.sides[1], c.sides[0], kinds)
	}
	for _, s := range c.sides {
		for _, n := range s.nodes {
			n.unreached = !c.reached[n.key] && s.footprints[n.key] != nil
		}
	}
	return nil
}

// reach adds the nodes of s that differ from those of the other side, or that may render one of kinds.
func (c *change) reach(s, other *side, kinds []string) {
	for _, n := range s.nodes {
		own := s.footprints[n.key]
		twin := other.footprints[n.key]
		switch {
		case own == nil && twin == nil && !c.reached[n.key]: // neither side can be rendered so far
		case own == nil, twin == nil, own.hash != twin.hash, slices.ContainsFunc(kinds, own.mentions.has):
			c.reached[n.key] = true
		}
	}
}

// leadingKinds returns the kinds whose objects can be affected by a file that their own run does not read.
func (c *change) leadingKinds(ctx context.Context) ([]string, error) {
	kinds := []string{kustomizev1.KustomizationKind, kubeobj.ResourceSetKind, changepolicy.Kind} // a policy may hold the change of any run
	var trees [2]filetree.Tree
	for i, s := range c.sides {
		index, err := s.Index(ctx, s.Root)
		if _, isFailure := errors.AsType[*stages.Failure](err); isFailure {
			return kinds, nil // the first run reports it
		}
		if err != nil {
			return nil, err
		}
		trees[i] = index.Tree
	}
	editsChart := slices.ContainsFunc(filetree.Compare(trees[1], trees[0]), func(edit filetree.Change) bool { return isInChart(trees[0], edit.Path) })
	if c.sides[0].Charts || editsChart {
		kinds = append(kinds, helmv2.HelmReleaseKind)
	}
	return kinds, nil
}

func isInChart(tree filetree.Tree, file string) bool {
	dir := path.Dir(file)
	return tree.HasFile(path.Join(dir, "Chart.yaml")) || (dir != "." && isInChart(tree, dir))
}

// lackedKinds returns the kinds of the missing inputs that matter. Without its source, even
// a node that is not reached has the footprint of the wrong files.
func (c *change) lackedKinds() (kinds []string) {
	for _, s := range c.sides {
		for _, n := range s.nodes {
			for _, kind := range n.lacks {
				isData := kind == "ConfigMap" || kind == "Secret" || kind == "ServiceAccount"
				if !isData || c.reached[n.key] {
					kinds = append(kinds, kind)
				}
			}
		}
	}
	return kinds
}

// measure keeps a footprint for each node that can be rendered and is not known to be reached.
func (s *side) measure(ctx context.Context, reached map[bus.Key]bool) error {
	earlier := s.footprints
	s.footprints = map[bus.Key]*knownFootprint{}
	var group errgroup.Group
	group.SetLimit(inFlight)
	for _, n := range s.nodes {
		if n.skipped || n.problem != "" || reached[n.key] {
			continue
		}
		known := earlier[n.key]
		if known == nil || !reflect.DeepEqual(known.inputs, n.inputs) {
			known = &knownFootprint{inputs: n.inputs}
			group.Go(func() (err error) {
				known.footprint, err = s.footprintOf(ctx, n)
				return err
			})
		}
		s.footprints[n.key] = known
	}
	return group.Wait()
}
