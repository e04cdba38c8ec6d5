package policy

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/api/changepolicy"
	"github.com/sluice-gitops/sluice/api/fleet"
)

// Set is the policies that select one object, by name.
type Set []Selecting

// Selecting is a policy that selects an object.
type Selecting struct {
	api.PolicyRef
	Policy *changepolicy.ChangePolicy
	// ByEarlierLabels says that the object has lost the labels that the policy selects.
	ByEarlierLabels bool
	// ByEarlierSelector says that only the policy's last working selector selects the object.
	ByEarlierSelector bool
	// Carrier names the owner that has yet to apply the policy in this form, or the labels that it selects.
	Carrier string
	// IsAbsent says that the cluster has no form of the policy yet.
	IsAbsent bool
	// Refusal says why the API server will refuse the policy as the carrier has it.
	Refusal string
	// CarrierDepends says that the carrier waits for the selected object, through dependsOn.
	CarrierDepends bool
	// IsOwn says that the carrier is the selected object.
	IsOwn bool
}

// Select returns those of a cluster's policies that select an object. One that is among earlier goes on to, until its
// selector is edited. Otherwise a commit that drops a label would take its other changes past the policy.
//
// An edit releases nothing until the policy's status says that the new selector works.
func Select(all []changepolicy.ChangePolicy, object metav1.Object, earlier []api.PolicyRef) (set Set) {
	for i := range all {
		policy := &all[i]
		working := policy.Status.Working
		ref := api.PolicyRef{Name: NameFrom(object.GetNamespace(), KeyOf(policy.Namespace, policy.Name)), Generation: policy.Generation}
		j := slices.IndexFunc(earlier, func(other api.PolicyRef) bool { return other.Name == ref.Name && isInForce(policy, other.Generation) })
		isBeside := policy.Namespace == object.GetNamespace()
		switch {
		case isBeside && matches(policy.Spec, object):
			set = append(set, Selecting{Policy: policy, PolicyRef: ref})
		case isBeside && working != nil && matches(changepolicy.Spec{Selector: &working.Selector}, object):
			ref.Generation = working.Generation
			set = append(set, Selecting{Policy: policy, PolicyRef: ref, ByEarlierSelector: true})
		case j >= 0:
			set = append(set, Selecting{Policy: policy, PolicyRef: earlier[j], ByEarlierLabels: earlier[j].Through == ""})
		}
	}
	slices.SortFunc(set, func(a, b Selecting) int { return strings.Compare(a.Name, b.Name) })
	return set
}

// isInForce reports whether what a generation of a policy has selected is still under it.
func isInForce(policy *changepolicy.ChangePolicy, generation int64) bool {
	oldest := policy.Generation
	if working := policy.Status.Working; working != nil {
		oldest = working.Generation
	}
	return oldest <= generation && generation <= policy.Generation
}

// NameFrom returns how a status in a namespace names a policy or an object.
func NameFrom(namespace string, key types.NamespacedName) string {
	return strings.TrimPrefix(key.String(), namespace+"/")
}

// KeyOf is the reverse of [NameFrom].
func KeyOf(namespace, name string) types.NamespacedName {
	if other, bare, isQualified := strings.Cut(name, "/"); isQualified {
		return types.NamespacedName{Namespace: other, Name: bare}
	}
	return types.NamespacedName{Namespace: namespace, Name: name}
}

// matches is true for a selector that is missing or invalid. A Fleet also has the labels of its template, where people often put them.
func matches(spec changepolicy.Spec, object metav1.Object) bool {
	selector, err := metav1.LabelSelectorAsSelector(spec.Selector)
	if spec.Selector == nil || err != nil || selector.Matches(labels.Set(object.GetLabels())) {
		return true
	}
	f, isFleet := object.(*fleet.Fleet)
	return isFleet && selector.Matches(labels.Merge(f.Labels, f.Spec.Template.Metadata.Labels))
}

// Picks reports whether a policy selects an object of its namespace by the object's present labels. A member goes by its Fleet.
func Picks(spec changepolicy.Spec, object metav1.Object) bool {
	return !isMember(object) && matches(spec, object)
}

func isMember(object metav1.Object) bool {
	k, isKustomization := object.(*api.Kustomization)
	return isKustomization && k.Spec.Member != nil
}

// ChecksNoHealth reports whether an object never fails a health check, and so is never rolled back.
func ChecksNoHealth(object metav1.Object) bool {
	switch object := object.(type) {
	case *api.Kustomization:
		return !object.Spec.ChecksHealth()
	case *fleet.Fleet:
		return !object.Spec.Template.Spec.ChecksHealth() && !slices.ContainsFunc(object.Spec.Waves, fleet.Wave.NeedsHealth)
	}
	return false
}

// Refs returns what status.policies must say.
func (s Set) Refs() (refs []api.PolicyRef) {
	for _, policy := range s {
		refs = append(refs, policy.PolicyRef)
	}
	return refs
}

// MayHold reports whether any of the policies can hold a change.
func (s Set) MayHold() bool {
	return slices.ContainsFunc(s, func(selecting Selecting) bool { return WaitsFor(selecting.Policy.Spec) != "" })
}

// NeedsApproval reports whether any of the policies does.
func (s Set) NeedsApproval() bool {
	return slices.ContainsFunc(s, func(selecting Selecting) bool { return selecting.Policy.Spec.NeedsApproval })
}

// RollsBack returns the name of a policy that has rollbackOnFailure, or "".
func (s Set) RollsBack() string {
	for _, selecting := range s {
		if selecting.Policy.Spec.RollbackOnFailure {
			return selecting.Name
		}
	}
	return ""
}
