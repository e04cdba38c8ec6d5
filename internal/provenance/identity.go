package provenance

import (
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/kyaml/resid"

	"github.com/sluice-gitops/sluice/internal/provenance/internal/show"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
	"github.com/sluice-gitops/sluice/stages/kit/schemalock"
)

// Identity is all that a selector can see of an object, unmasked.
type Identity struct {
	// Since is the step that gave the object this identity.
	Since               int
	ID                  resid.ResId
	Labels, Annotations map[string]string
}

func (i Identity) String() string { return kubeobj.ObjectName(i.ID.Kind, i.ID.Namespace, i.ID.Name) }

// IdentityOf returns the identity that a document has from the step since on.
func IdentityOf(document map[string]any, since int) Identity {
	metadata, _ := document["metadata"].(map[string]any)
	group, version := resid.ParseGroupVersion(show.Scalar(document["apiVersion"]))
	defer schemalock.ShareScopes()() // NewGvk reads the schema for the kind's scope
	gvk := resid.NewGvk(group, version, show.Scalar(document["kind"]))
	return Identity{
		Since:       since,
		ID:          resid.NewResIdWithNamespace(gvk, show.Scalar(metadata["name"]), show.Scalar(metadata["namespace"])),
		Labels:      texts(metadata["labels"]),
		Annotations: texts(metadata["annotations"]),
	}
}

// Timeline returns each identity that the object has had, oldest first.
func (o *Object) Timeline() []Identity {
	if o.identities != nil {
		return o.identities
	}
	created := o.events[0].Created
	head := newField(map[string]any{}, o.CreatedBy(), "")
	for _, key := range []string{"apiVersion", "kind", "metadata"} {
		if value, has := created[key]; has {
			head.fields[key] = newField(value, o.CreatedBy(), "/"+key)
		}
	}
	o.identities = []Identity{IdentityOf(created, o.CreatedBy())}
	for _, e := range o.events {
		changed := false
		for _, change := range e.Changes {
			if top, _, _ := strings.Cut(change.Field[1:], "/"); top == "apiVersion" || top == "kind" || top == "metadata" {
				head.apply(change, e.step)
				changed = true
			}
		}
		if changed {
			o.identities = append(o.identities, IdentityOf(head.document(), e.step))
		}
	}
	return o.identities
}

// FirstIdentity returns the identity that the object was created with.
func (o *Object) FirstIdentity() Identity { return o.Timeline()[0] }

// Identity returns the identity that the object ends with.
func (o *Object) Identity() Identity { return o.Timeline()[len(o.Timeline())-1] }

// TimelineIndex returns the index in [Object.Timeline] of the identity that the object had when a
// step began. It is 0 for a step before the object's creation.
func (o *Object) TimelineIndex(step int) int {
	index := 0
	for i, identity := range o.Timeline() {
		if identity.Since < step {
			index = i
		}
	}
	return index
}

// IdentityAt returns the identity that the object had when a step began.
func (o *Object) IdentityAt(step int) Identity { return o.Timeline()[o.TimelineIndex(step)] }

// ClusterKey is equal for objects that the API server treats as the same.
type ClusterKey struct {
	Cluster, Group, Kind, Namespace, Name string
	// Hook tells a chart's hook from a regular object of the same name.
	Hook bool
}

// ClusterKey returns the object's unmasked key in its cluster.
func (o *Object) ClusterKey() ClusterKey {
	id := o.Identity().ID
	return ClusterKey{o.run.Cluster, id.Group, id.Kind, o.Namespace(), id.Name, o.IsHook()}
}

// HasFluxMarker reports whether the label or annotation [FluxGroup]+key has one of values.
func (o *Object) HasFluxMarker(key string, values ...string) bool {
	return slices.ContainsFunc(values, func(value string) bool {
		return strings.EqualFold(o.Identity().Annotations[FluxGroup+key], value) || strings.EqualFold(o.Identity().Labels[FluxGroup+key], value)
	})
}

// SkippedBy is [kubeobj.SkippedBy] for the object. No marker keeps Helm from a chart's object.
func (o *Object) SkippedBy(exists bool) kubeobj.Marker {
	if o.run.IsRelease() {
		return ""
	}
	return kubeobj.SkippedBy(o.Final, exists)
}

// IsLeftAlone reports whether a marker keeps every apply from the object once it exists.
func (o *Object) IsLeftAlone() bool { return o.SkippedBy(true) != "" }

// FluxGroup is the API group of a Flux Kustomization, and the prefix of its labels and annotations.
const FluxGroup = "kustomize.toolkit.fluxcd.io"

func texts(value any) map[string]string {
	fields, _ := value.(map[string]any)
	result := make(map[string]string, len(fields))
	for key, scalar := range fields {
		result[key] = show.Scalar(scalar)
	}
	return result
}
