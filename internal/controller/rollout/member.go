package rollout

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/fluxcd/pkg/apis/meta"
	"k8s.io/apimachinery/pkg/api/equality"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metav1validation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/api/fleet"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
)

const (
	// FleetLabel on a member names its Fleet.
	FleetLabel = "sluice.gitops/fleet"
	// digestAnnotation on a member tells whether it is what its Fleet would make now.
	digestAnnotation = "sluice.gitops/member-digest"
)

func digestOf[T fleet.Spec | *api.Kustomization | []string | map[string]string](value T, salt string) string {
	encoded, _ := json.Marshal(value) // API types always encode
	sum := sha256.Sum256(append(encoded, salt...))
	return hex.EncodeToString(sum[:5])
}

// MemberName returns the name of the Kustomization that a Fleet makes for a cluster.
func MemberName(f *fleet.Fleet, cluster string) string { return f.Name + "." + cluster }

// Variant is equal for the members of a rollout that have the same overrides.
func Variant(member *api.Kustomization) string {
	return digestOf(map[string]string(labels.Merge(member.Spec.Member.Origins, nil)), "") // the API server drops an empty map
}

// Member returns the Kustomization that brings a cluster to a rollout.
func Member(f *fleet.Fleet, cluster Cluster, to fleet.Rollout) (*api.Kustomization, error) {
	template := f.Spec.Template.DeepCopy()
	member := &api.Kustomization{Spec: template.Spec, ObjectMeta: metav1.ObjectMeta{
		Namespace: f.Namespace, Name: MemberName(f, cluster.Name),
		Labels: labels.Merge(template.Metadata.Labels, labels.Set{FleetLabel: f.Name}),
	}}
	member.SetGroupVersionKind(kustomizev1.GroupVersion.WithKind(kustomizev1.KustomizationKind))
	if cluster.Fault != "" {
		return nil, errors.New(cluster.Fault)
	}
	spec := &member.Spec
	spec.KubeConfig = &meta.KubeConfigReference{SecretRef: &meta.SecretKeyReference{Name: cluster.Secret}}
	spec.DeletionPolicy = DeletionPolicy(f)
	spec.Member = &api.Membership{
		Fleet: f.Name, Cluster: cluster.Name, Rollout: to.ID, Revision: to.Revision, Snapshot: to.Inputs.Snapshot,
		Agent: cluster.Agent, Origins: map[string]string{},
	}
	for i, override := range f.Spec.Overrides {
		selected, err := selects(override.Selector, cluster)
		if err != nil {
			return nil, fmt.Errorf("spec.overrides[%d].selector: %w", i, err)
		}
		if selected || slices.Contains(override.Clusters, cluster.Name) {
			addOverride(spec, override, fmt.Sprintf("/spec/overrides/%d", i))
		}
	}
	i, err := waveOf(f.Spec.Waves, cluster)
	if err != nil {
		return nil, err
	}
	var own fleet.Wave
	if i < len(f.Spec.Waves) {
		own = f.Spec.Waves[i]
	}
	if own.NeedsHealth() && len(spec.HealthChecks) == 0 {
		spec.Wait = true
	}
	member.Annotations = labels.Merge(template.Metadata.Annotations, labels.Set{digestAnnotation: specDigest(*spec)})
	if own.Soak != nil {
		member.Annotations[api.SoakAnnotation] = own.Soak.Duration.String()
	}
	at := field.NewPath("spec", "template", "metadata")
	faults := append(metav1validation.ValidateLabels(template.Metadata.Labels, at.Child("labels")), apivalidation.ValidateAnnotations(member.Annotations, at.Child("annotations"))...)
	if len(faults) > 0 {
		return nil, slices.MinFunc(faults, func(a, b *field.Error) int { return cmp.Compare(a.Error(), b.Error()) }) // the same at each try
	}
	return member, nil
}

func specDigest(spec api.KustomizationSpec) string {
	return digestOf(&api.Kustomization{Spec: spec}, "")
}

// hasHadTurn reports whether a member is as wanted, but for an earlier revision or snapshot that gives the same
// render, and for the wait that its wave adds.
func hasHadTurn(member, wanted *api.Kustomization) bool {
	spec := wanted.Spec
	spec.Member = new(*spec.Member)
	spec.Member.Revision = member.Spec.Member.Revision
	spec.Member.Snapshot = member.Spec.Member.Snapshot
	return member.Spec.Member.BackTo == "" && slices.ContainsFunc([]bool{false, true}, func(wait bool) bool {
		spec.Wait = wait
		return member.Annotations[digestAnnotation] == specDigest(spec)
	})
}

// OnlyMoves reports whether two specs are a member's, and differ in nothing but the rollout that it has.
func OnlyMoves(before, after api.KustomizationSpec) bool {
	if before.Member == nil || after.Member == nil {
		return false
	}
	before.Member = new(*before.Member)
	before.Member.Rollout = after.Member.Rollout
	before.Member.Revision = after.Member.Revision
	before.Member.Snapshot = after.Member.Snapshot
	return equality.Semantic.DeepEqual(before, after)
}

// DeletionPolicy returns what becomes of the workloads of a cluster that leaves the Fleet.
func DeletionPolicy(f *fleet.Fleet) string {
	return cmp.Or(f.Spec.Template.Spec.DeletionPolicy, kustomizev1.DeletionPolicyOrphan)
}

func addOverride(spec *api.KustomizationSpec, override fleet.Override, pointer string) {
	for i, patch := range override.Patches {
		spec.Member.Origins[fmt.Sprintf("/spec/patches/%d", len(spec.Patches))] = fmt.Sprintf("%s/patches/%d", pointer, i)
		spec.Patches = append(spec.Patches, *patch.DeepCopy())
	}
	if len(override.Variables) == 0 {
		return
	}
	spec.PostBuild = cmp.Or(spec.PostBuild, &kustomizev1.PostBuild{})
	spec.PostBuild.Substitute = labels.Merge(spec.PostBuild.Substitute, override.Variables)
	for name := range override.Variables {
		spec.Member.Origins[jsondoc.JoinPointer("/spec/postBuild/substitute", name)] = jsondoc.JoinPointer(pointer+"/variables", name)
	}
}
