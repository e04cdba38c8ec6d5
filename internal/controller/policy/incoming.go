package policy

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/api/changepolicy"
	"github.com/sluice-gitops/sluice/api/fleet"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

// Carrier is a Kustomization or a HelmRelease that has yet to apply what a commit says of policies, or of an object's labels.
type Carrier struct {
	// Name is Kind/namespace/name.
	Name   string
	Object metav1.Object
	// Rendered is what it has rendered, and not applied. Drafts is what it has not rendered yet.
	Rendered kubeobj.Objects
	Drafts   kubeobj.Objects
	// NeedsObject says that it can apply nothing until the object that is being judged has.
	NeedsObject bool
	// DependsOnObject says that it waits for that object, which a revert would also make Ready.
	DependsOnObject bool
	// ChangesWorkloads is for that object itself. Its own policies hold its render only if [WorkloadsDiffer], or none could ever arrive.
	ChangesWorkloads bool
}

// WorkloadsDiffer compares two renders, but for the policies, and the owners whose changes are judged by themselves.
func WorkloadsDiffer(before, after kubeobj.Objects) bool {
	workloads := func(objects kubeobj.Objects) map[string]any {
		byName := map[string]any{}
		for _, object := range objects {
			if !IsRelevant(object) {
				byName[object.GetAPIVersion()+" "+kubeobj.NameOf(object)] = object.Object
			}
		}
		return byName
	}
	return !reflect.DeepEqual(workloads(before), workloads(after))
}

// Incoming returns the policies that will select an object once the carriers have applied, as far as all, the cluster's
// policies, do not select it in that form already. The object may be among the carriers.
//
// A policy that the cluster lacks can take no approval. It is left out if it could only arrive after the object's own change.
func Incoming(all []changepolicy.ChangePolicy, object metav1.Object, carriers []Carrier) (set Set) {
	existing := map[string]*changepolicy.ChangePolicy{}
	for i := range all {
		if all[i].Namespace == object.GetNamespace() {
			existing[all[i].Name] = &all[i]
		}
	}
	var own Carrier
	var others []Carrier
	for _, carrier := range carriers {
		if isSameObject(carrier.Object, object) {
			own = carrier
		} else {
			others = append(others, carrier)
		}
	}
	relabelled, parent := relabelledBy(others, object)
	selects := func(spec changepolicy.Spec) bool { return matches(spec, object) || matches(spec, relabelled) }
	if own.ChangesWorkloads {
		others = append(others, own)
	}
	for _, carrier := range others {
		comesLater := carrier.NeedsObject || own.goesBefore(carrier, existing)
		for _, written := range carrier.policiesIn(object.GetNamespace(), existing) {
			present := existing[written.Name]
			incoming := Selecting{PolicyRef: api.PolicyRef{Name: written.Name}, Policy: written.ChangePolicy, Carrier: carrier.Name, IsOwn: carrier.Name == own.Name}
			incoming.Refusal = written.refusal
			incoming.CarrierDepends = carrier.DependsOnObject
			switch {
			case !selects(written.Spec):
			case present == nil && comesLater:
			case present == nil:
				incoming.IsAbsent = true
				set = append(set, incoming)
			case !equality.Semantic.DeepEqual(present.Spec, written.Spec):
				incoming.Policy = present.DeepCopy()
				incoming.Policy.Spec = written.Spec
				set = append(set, incoming)
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(existing)) {
		if spec := existing[name].Spec; !matches(spec, object) && matches(spec, relabelled) {
			set = append(set, Selecting{PolicyRef: api.PolicyRef{Name: name}, Policy: existing[name], Carrier: parent})
		}
	}
	return set
}

// goesBefore breaks the tie between two carriers, each of which brings a new policy for the other.
func (c Carrier) goesBefore(other Carrier, existing map[string]*changepolicy.ChangePolicy) bool {
	holdsOther := func(written writtenPolicy) bool {
		return existing[written.Name] == nil && matches(written.Spec, other.Object)
	}
	return c.Name < other.Name && slices.ContainsFunc(c.policiesIn(other.Object.GetNamespace(), existing), holdsOther)
}

// policiesIn returns the carrier's policies that may be for a namespace. A draft with no selector may be a patch.
func (c Carrier) policiesIn(namespace string, existing map[string]*changepolicy.ChangePolicy) (found []writtenPolicy) {
	selectors := map[string]*metav1.LabelSelector{}
	for name, present := range existing {
		selectors[name] = present.Spec.Selector
	}
	var drafts []writtenPolicy
	for i, object := range slices.Concat(c.Rendered, c.Drafts) {
		if !IsPolicy(object) || !c.mayPlace(object, namespace) {
			continue
		}
		written := policyOf(object)
		written.Namespace = namespace
		selectors[written.Name] = cmp.Or(written.Spec.Selector, selectors[written.Name])
		found = append(found, written)
		if i >= len(c.Rendered) {
			drafts = append(drafts, written)
		}
	}
	for _, draft := range drafts {
		draft.Spec.Selector = cmp.Or(draft.Spec.Selector, selectors[draft.Name])
	}
	return found
}

// mayPlace reports whether the carrier may apply an object in a namespace. A draft may get its namespace later.
func (c Carrier) mayPlace(object *unstructured.Unstructured, namespace string) bool {
	written := object.GetNamespace()
	if k, isKustomization := c.Object.(*api.Kustomization); isKustomization && slices.Contains(c.Drafts, object) {
		written = cmp.Or(k.Spec.TargetNamespace, written)
	}
	return written == namespace || written == "" || strings.Contains(written, "${")
}

// writtenPolicy is a policy as a carrier has it.
type writtenPolicy struct {
	*changepolicy.ChangePolicy
	// refusal says why the API server will refuse it, or is empty.
	refusal string
}

// policyOf returns a policy that holds every change in place of one that the API server will refuse, since nobody knows what that was to say.
func policyOf(object *unstructured.Unstructured) writtenPolicy {
	written := &changepolicy.ChangePolicy{}
	content := maps.Clone(object.Object)
	delete(content, "sops") // decryption removes it
	err := runtime.DefaultUnstructuredConverter.FromUnstructuredWithValidation(content, written, true)
	var refusal string
	switch {
	case object.GetAnnotations()[unreadableAnnotation] != "":
		refusal = object.GetAnnotations()[unreadableAnnotation]
	case object.GetKind() != changepolicy.Kind:
		refusal = "its kind must be " + changepolicy.Kind
	case runtime.IsStrictDecodingError(err):
		refusal = strings.TrimPrefix(err.Error(), "strict decoding error: ")
	case err != nil:
		refusal = "a field has the wrong type"
	default:
		return writtenPolicy{ChangePolicy: written}
	}
	refused := &changepolicy.ChangePolicy{ObjectMeta: metav1.ObjectMeta{Name: object.GetName()}, Spec: changepolicy.Spec{NeedsApproval: true}}
	fields, found, _ := unstructured.NestedMap(object.Object, "spec", "selector")
	selector := &metav1.LabelSelector{}
	if found && runtime.DefaultUnstructuredConverter.FromUnstructured(fields, selector) == nil {
		refused.Spec.Selector = selector
	}
	return writtenPolicy{ChangePolicy: refused, refusal: refusal}
}

// relabelledBy returns the object with the labels that a carrier is about to give it, and that carrier's name.
func relabelledBy(carriers []Carrier, object metav1.Object) (relabelled metav1.Object, carrier string) {
	relabelled = object
	for _, c := range carriers {
		for _, written := range slices.Concat(c.Rendered, c.Drafts) {
			if written.GetName() != object.GetName() || !c.mayPlace(written, object.GetNamespace()) {
				continue
			}
			next := Typed(written)
			if reflect.TypeOf(next) != reflect.TypeOf(object) {
				continue
			}
			kept := maps.Clone(relabelled.GetLabels())
			if slices.Contains(c.Rendered, written) { // a render has all labels but those that apply adds
				maps.DeleteFunc(kept, func(key, _ string) bool { return !strings.Contains(key, ".toolkit.fluxcd.io/") })
			} else if f, isFleet := next.(*fleet.Fleet); isFleet {
				kept = labels.Merge(kept, f.Spec.Template.Metadata.Labels)
			}
			next.SetLabels(labels.Merge(kept, next.GetLabels()))
			relabelled = next
			carrier = c.Name
		}
	}
	return relabelled, carrier
}

func isSameObject(a, b metav1.Object) bool {
	return reflect.TypeOf(a) == reflect.TypeOf(b) && a.GetNamespace() == b.GetNamespace() && a.GetName() == b.GetName()
}
