package rollout

import (
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/api/fleet"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
)

// SnapshotSlot is [stages.SnapshotSlot] with its type.
var SnapshotSlot = stages.Slot[Snapshot](stages.SnapshotSlot)

// Snapshot is all that a rollout renders from. It holds secrets, so it is in the log and not in the status.
// Each run that has a snapshot also has its artifact and remotes in their own slots, where retention finds them.
type Snapshot struct {
	Template  api.KustomizationSpec `json:"template"`
	Overrides []fleet.Override      `json:"overrides,omitempty"`
	// Data has each object of the template's substituteFrom that exists, by Kind/name.
	Data     map[string]map[string]stages.Variable `json:"data,omitempty"`
	Artifact filetree.Artifact                     `json:"artifact,omitzero"`
	// Remotes is the digest of the remote bases, if there are any.
	Remotes  string   `json:"remotes,omitempty"`
	Renderer Renderer `json:"renderer,omitzero"`
}

// ReferToRemotes gives a run the snapshot's remote bases, so that it fetches none.
func (s *Snapshot) ReferToRemotes(inputs *stages.Payloads) {
	if s.Remotes != "" {
		stages.RemotesSlot.Refer(inputs, s.Remotes)
	}
}

// Read returns the data of a ConfigMap or Secret, or the error that the API server gave for it.
func (s *Snapshot) Read(kind, name string) (map[string]stages.Variable, error) {
	data, found := s.Data[kind+"/"+name]
	if !found {
		return nil, apierrors.NewNotFound(schema.GroupResource{Resource: strings.ToLower(kind) + "s"}, name)
	}
	return data, nil
}

// ChecksLike reports whether both templates are equal, but for when they run and what becomes of a cluster that leaves.
func (s *Snapshot) ChecksLike(other *Snapshot) bool {
	template := s.Template
	template.Interval = other.Template.Interval
	template.RetryInterval = other.Template.RetryInterval
	template.DeletionPolicy = other.Template.DeletionPolicy
	return specDigest(template) == specDigest(other.Template)
}

// HasTemplateOf reports whether a rollout has the snapshot's template and overrides.
func (s *Snapshot) HasTemplateOf(rollout fleet.Rollout) bool {
	return rollout.Inputs.Template == digestOf(fleet.Spec{Template: fleet.Template{Spec: s.Template}, Overrides: s.Overrides}, "")
}

// MemberFor returns what the snapshot makes for a cluster, or nil if it makes nothing. Current is the cluster's member, if it has one.
func (s *Snapshot) MemberFor(f *fleet.Fleet, cluster Cluster, current *api.Kustomization) *api.Kustomization {
	then := s.fleetFor(f, cluster.Name)
	if isNew := current == nil || current.Spec.Member.Behind; !isNew {
		then.Spec.Overrides = s.Overrides
	}
	member, _ := Member(then, cluster, fleet.Rollout{})
	return member
}

// fleetFor returns f as it was, for a cluster that joins. If no override named the cluster then,
// it gets those that name it today, since they are commonly added with it.
func (s *Snapshot) fleetFor(f *fleet.Fleet, cluster string) *fleet.Fleet {
	names := func(override fleet.Override) bool { return slices.Contains(override.Clusters, cluster) }
	then := *f
	then.Spec.Template.Spec = s.Template
	then.Spec.Overrides = slices.Clone(s.Overrides)
	if slices.ContainsFunc(s.Overrides, names) {
		return &then
	}
	for _, override := range f.Spec.Overrides {
		if names(override) {
			then.Spec.Overrides = append(then.Spec.Overrides, override)
		}
	}
	return &then
}
