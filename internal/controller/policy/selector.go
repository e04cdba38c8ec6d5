package policy

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice-gitops/sluice/api/changepolicy"
	"github.com/sluice-gitops/sluice/api/fleet"
	"github.com/sluice-gitops/sluice/internal/spelling"
)

// SelectorMistake is why a valid selector cannot be what was meant.
type SelectorMistake struct {
	// Message follows the policy's name.
	Message string
	// IsTypo says that the objects have a label which the selector narrowly misses. More objects would hardly explain that.
	IsTypo bool
}

// JudgeSelector takes the objects of a policy's namespace, and returns nil if the selector works. Working is the last one that did, or nil.
func JudgeSelector(policy *changepolicy.ChangePolicy, working *metav1.LabelSelector, objects []metav1.Object) *SelectorMistake {
	missed := slices.DeleteFunc(slices.Clone(objects), func(object metav1.Object) bool { return isMember(object) || matches(policy.Spec, object) })
	selectsAny := slices.ContainsFunc(objects, func(object metav1.Object) bool { return Picks(policy.Spec, object) })
	releasesAny := working != nil && slices.ContainsFunc(missed, func(object metav1.Object) bool { return matches(changepolicy.Spec{Selector: working}, object) })
	present := labelsOf(objects)
	ofMissed := labelsOf(missed)
	var hint string
	for _, wanted := range wantedBy(policy.Spec.Selector) {
		if slices.ContainsFunc(present, wanted.isMetBy) {
			continue
		}
		meant, isNear := wanted.nearest(ofMissed, !selectsAny)
		switch {
		case isNear && selectsAny:
			return &SelectorMistake{Message: fmt.Sprintf("selects the label %s, which no object has; the nearest is %s", wanted, meant), IsTypo: true}
		case isNear:
			hint = cmp.Or(hint, fmt.Sprintf(": none has the label %s, and the nearest is %s", wanted, meant))
		case selectsAny && releasesAny && !slices.Contains(wantedBy(working), wanted):
			return &SelectorMistake{Message: fmt.Sprintf("has come to select the label %s, which no object has, and no longer selects all that it did", wanted)}
		}
	}
	if selectsAny {
		return nil
	}
	return &SelectorMistake{Message: "selects no Kustomization, HelmRelease or Fleet of the namespace " + policy.Namespace + hint, IsTypo: hint != ""}
}

// label is one that an object has, or that a selector asks for. A selector may ask for a key with any value.
type label struct {
	key, value  string
	hasAnyValue bool
}

func (l label) String() string {
	if l.hasAnyValue {
		return l.key
	}
	return l.key + "=" + l.value
}

func (l label) isMetBy(other label) bool {
	hasValue := l.hasAnyValue || l.value == other.value
	return l.key == other.key && hasValue
}

// nearest returns the label that may have been meant. If loosely is set, an abbreviation counts, such as prod for production.
func (l label) nearest(present []label, loosely bool) (_ label, found bool) {
	for _, other := range present {
		hasNearKey := other.key != l.key && spelling.Near(l.key, other.key)
		if hasNearKey && l.isMetBy(label{key: l.key, value: other.value}) {
			return other, true
		}
		if other.key != l.key || withoutDigits(l.value) == withoutDigits(other.value) { // ring-2 is no typo for ring-1
			continue
		}
		isAbbreviation := strings.HasPrefix(l.value, other.value) || strings.HasPrefix(other.value, l.value)
		countsLoosely := loosely && isAbbreviation
		if spelling.Near(l.value, other.value) || countsLoosely {
			return other, true
		}
	}
	return label{}, false
}

func withoutDigits(value string) string {
	return strings.Join(strings.FieldsFunc(value, func(r rune) bool { return r >= '0' && r <= '9' }), "")
}

// wantedBy leaves out what a selector excludes. A typo there selects more, which is safe.
func wantedBy(selector *metav1.LabelSelector) (wanted []label) {
	if selector == nil {
		return nil
	}
	for _, key := range slices.Sorted(maps.Keys(selector.MatchLabels)) {
		wanted = append(wanted, label{key: key, value: selector.MatchLabels[key]})
	}
	for _, expression := range selector.MatchExpressions {
		switch expression.Operator {
		case metav1.LabelSelectorOpExists:
			wanted = append(wanted, label{key: expression.Key, hasAnyValue: true})
		case metav1.LabelSelectorOpIn:
			for _, value := range expression.Values {
				wanted = append(wanted, label{key: expression.Key, value: value})
			}
		}
	}
	return wanted
}

// labelsOf returns the distinct labels of the objects, in order.
func labelsOf(objects []metav1.Object) []label {
	found := map[label]bool{}
	add := func(labels map[string]string) {
		for key, value := range labels {
			found[label{key: key, value: value}] = true
		}
	}
	for _, object := range objects {
		if !isMember(object) {
			add(object.GetLabels())
		}
		if f, isFleet := object.(*fleet.Fleet); isFleet {
			add(f.Spec.Template.Metadata.Labels)
		}
	}
	return slices.SortedFunc(maps.Keys(found), func(a, b label) int { return cmp.Or(cmp.Compare(a.key, b.key), cmp.Compare(a.value, b.value)) })
}
