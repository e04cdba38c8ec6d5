package overview

import (
	"regexp"
	"slices"

	"github.com/fluxcd/pkg/apis/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/view"
)

// unreadyObject finds the objects in the message of a failed health check.
var unreadyObject = regexp.MustCompile(`(\w+)/(?:([^/ ]+)/)?([^/ ]+) status: '`)

// waitsFor returns what would explain why an owner is not ready, if that were not ready either.
func waitsFor(self controller.Applier, owner view.Owner) (keys []bus.Key) {
	var refs []controller.Ref
	switch owner.Reason {
	case meta.DependencyNotReadyReason:
		refs = self.Dependencies()
	case meta.ArtifactFailedReason, "SourceNotReady":
		if owner.Failure == nil {
			refs = []controller.Ref{self.Source}
		}
	case meta.HealthCheckFailedReason:
		if self.Target == "" && owner.Cluster == controller.KeyOf(self.Ref).Cluster {
			refs = unreadyChildren(owner.Message)
		}
	}
	for _, ref := range refs {
		keys = append(keys, controller.KeyOf(ref))
	}
	return keys
}

// unreadyChildren returns the objects that a health check has failed for, provided that each reports a failure of its own.
func unreadyChildren(message string) (refs []controller.Ref) {
	for _, match := range unreadyObject.FindAllStringSubmatch(message, -1) {
		isOwner := slices.ContainsFunc(Kinds(true), func(kind schema.GroupVersionKind) bool { return kind.Kind == match[1] })
		if !isOwner {
			return nil
		}
		refs = append(refs, controller.NewRef(match[1], match[2], match[3]))
	}
	return refs
}

// causes finds the roots of failures and waits.
type causes struct {
	// byName has the owners and sources. A member's name is unique without its cluster, and others refer to it so.
	byName map[bus.Key]view.Owner
	// unserved has, for a reason that says that Sluice lacks a part, the first owner with that reason and message.
	unserved map[[2]string]bus.Key
}

func nameOf(key bus.Key) bus.Key {
	key.Cluster = ""
	return key
}

func newCauses(all []view.Owner) causes {
	c := causes{byName: map[bus.Key]view.Owner{}, unserved: map[[2]string]bus.Key{}}
	for _, owner := range slices.Backward(all) {
		c.byName[nameOf(owner.Key)] = owner
		if isUnserved(owner.Reason) && owner.State == view.Failed {
			c.unserved[[2]string{owner.Reason, owner.Message}] = owner.Key
		}
	}
	return c
}

// rootsOf returns the owners at the ends of the chains that an owner waits along. It returns none if the owner
// waits for nothing that is stuck, or if the chains only lead back to it.
func (c causes) rootsOf(owner view.Owner) (roots []bus.Key) {
	seen := map[bus.Key]bool{owner.Key: true}
	for queue := c.blockersOf(owner); len(queue) > 0; queue = queue[1:] {
		next := queue[0]
		if seen[next.Key] {
			continue
		}
		seen[next.Key] = true
		further := c.blockersOf(next)
		if len(further) == 0 {
			roots = append(roots, next.Key)
		}
		queue = append(queue, further...)
	}
	return roots
}

// blockersOf returns the stuck owners that an owner waits for.
func (c causes) blockersOf(owner view.Owner) (blockers []view.Owner) {
	if !isStuck(owner) || owner.State == view.Suspended {
		return nil
	}
	if first, found := c.unserved[[2]string{owner.Reason, owner.Message}]; found && first != owner.Key {
		return []view.Owner{c.byName[nameOf(first)]}
	}
	for _, key := range owner.WaitsFor {
		if other := c.byName[nameOf(key)]; isStuck(other) {
			blockers = append(blockers, other)
		}
	}
	return blockers
}

// isStuck reports whether an owner keeps others waiting. One that is suspended does so only if it was not ready.
func isStuck(owner view.Owner) bool {
	if owner.State == view.Suspended {
		return owner.Applied == "" || owner.Failure != nil
	}
	return owner.State == view.Failed || owner.State == view.Waiting
}
