package prune

import (
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
)

// sourceChange is what happened to the source's files since the stale objects were last
// rendered. It tells whether they can have moved to a Kustomization that is stuck, and
// so cannot show by a render. It asks the snapshot only when there is such a peer.
type sourceChange struct {
	planner planner
	stale   []*staleObject
	// files reports false if the earlier tree is unknown.
	files func() ([]filetree.Change, bool)
	// unread reports whether a manifest was written that no current render has read.
	unread func() bool
}

func (p planner) newSourceChange(previous RunStart, stale []*staleObject, peers []peer) sourceChange {
	leftEarlier := slices.ContainsFunc(stale, mayHaveLeftEarlier)
	files := sync.OnceValues(func() ([]filetree.Change, bool) {
		if leftEarlier {
			return nil, false
		}
		return p.snapshot.ChangedFiles(previous.Tree, p.Render.Tree)
	})
	unread := sync.OnceValue(func() bool {
		changes, known := files()
		changes = slices.DeleteFunc(slices.Clone(changes), func(change filetree.Change) bool { return change.Removed || !isManifest(change.Path) })
		for _, other := range peers {
			if len(changes) > 0 && p.sharesUpstream(other.object) && p.isCurrent(other.object, other.render) {
				reads := p.snapshot.FilesRead(other.object)
				changes = slices.DeleteFunc(changes, func(change filetree.Change) bool { return slices.Contains(reads.Files, change.Path) })
			}
		}
		return !known || len(changes) > 0
	})
	return sourceChange{planner: p, stale: stale, files: files, unread: unread}
}

// mayHaveLeftEarlier reports whether the last admitted run says nothing of when an object left. An object
// that was moving may have left any number of runs ago, and so may the objects of a child or a release.
func mayHaveLeftEarlier(object *staleObject) bool {
	kind := object.ID.GroupKind
	return object.State == api.DeletionMoving || kind == kustomizationKind() || kind == helmReleaseKind()
}

// mayGiveObjectsTo reports whether a stale object can have moved to a peer that has no current render.
func (c sourceChange) mayGiveObjectsTo(other peer) bool {
	p := c.planner
	showsRevision := p.isCurrent(other.object, other.render) && !p.withholds(other)
	if !c.reaches(other.object) || showsRevision {
		return false
	}
	mayRead := p.readsOf(other.object)
	respecified := other.render != nil && other.render.key != renderKey(other.object)
	if respecified && other.object.Spec.Suspend {
		return true
	}
	var renderedTree string
	if other.render != nil {
		renderedTree = other.render.Tree
	}
	sinceRender, known := p.snapshot.ChangedFiles(renderedTree, p.Render.Tree)
	if known && !respecified && !slices.ContainsFunc(sinceRender, mayRead) {
		return false // its last render is as good as a current one
	}
	isUnseen := func(file string) bool {
		return !known || slices.ContainsFunc(sinceRender, func(change filetree.Change) bool { return change.Path == file })
	}
	if c.mayRenderStaleObject(other.object, isUnseen) {
		return true // an earlier commit may have added the object there
	}
	// The peer may have come to read other files since its last render, or to render a new child that does.
	changes, _ := c.files()
	return slices.ContainsFunc(changes, mayRead) || c.unread()
}

// touches reports whether k reads one of the changed files, or may do so.
func (c sourceChange) touches(k *api.Kustomization) bool {
	changes, known := c.files()
	return !known || slices.ContainsFunc(changes, c.planner.readsOf(k))
}

// readsOf returns a test of whether k's next render may read a file.
func (p planner) readsOf(k *api.Kustomization) func(filetree.Change) bool {
	reads := p.snapshot.FilesRead(k)
	return func(change filetree.Change) bool {
		isBelow := func(dir string) bool { return isInFolder(change.Path, dir) }
		return slices.Contains(reads.Files, change.Path) || slices.ContainsFunc(reads.Listings, isBelow) || isBelow(k.Spec.Path)
	}
}

// hasUnreadManifests reports whether a stale object can have moved to a child that parent has yet to apply.
func (c sourceChange) hasUnreadManifests(parent *api.Kustomization) bool {
	return c.reaches(parent) && c.unread()
}

// reaches reports whether k, or a child of it, can apply the changed files to the cluster of the stale objects.
func (c sourceChange) reaches(k *api.Kustomization) bool {
	cluster := clusterOf(k)
	sameCluster := cluster.IsLocal() || cluster == clusterOf(c.planner.Self)
	return sameCluster && c.planner.sharesRevisions(k)
}

func isManifest(file string) bool {
	return slices.Contains([]string{".yaml", ".yml", ".json"}, path.Ext(file))
}

func isInFolder(file, dir string) bool {
	return strings.HasPrefix("/"+file, strings.TrimSuffix(path.Join("/", dir), "/")+"/")
}
