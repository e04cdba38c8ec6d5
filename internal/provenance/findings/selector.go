package findings

import (
	"regexp"
	"slices"

	"github.com/fluxcd/pkg/apis/kustomize"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/kustomize/kyaml/resid"

	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/stages"
	targets "github.com/sluice-gitops/sluice/stages/kit/selector"
)

// The fields of a target.
const (
	groupField      = "group"
	versionField    = "version"
	kindField       = "kind"
	nameField       = "name"
	namespaceField  = "namespace"
	labelField      = "labelSelector"
	annotationField = "annotationSelector"
)

// criterion is one field of a target, so that each can be relaxed alone.
type criterion struct {
	field, want string
	holds       func(provenance.Identity) bool
}

// selector is a patch's way of choosing objects.
type selector struct {
	criteria []criterion
	// named is set for a patch with no target, whose document names its object exactly.
	named bool
	// final is set for a patch that sees final names only.
	final bool
}

func targetFields(target *kustomize.Selector) []criterion {
	return []criterion{
		{field: groupField, want: target.Group}, {field: versionField, want: target.Version}, {field: kindField, want: target.Kind},
		{field: nameField, want: target.Name}, {field: namespaceField, want: target.Namespace},
		{field: labelField, want: target.LabelSelector}, {field: annotationField, want: target.AnnotationSelector},
	}
}

func selectorOf(use *stages.PatchUse) selector {
	s := selector{named: use.Missing != nil, final: use.AfterNamespace}
	target := use.Target
	if s.named {
		target = use.Missing
	}
	for _, c := range targetFields(target) {
		isPairs := c.field == labelField || c.field == annotationField
		switch {
		case isPairs:
			c.holds = matchPairs(c)
		case s.named:
			c.holds = matchExactly(c)
		default:
			c.holds = matchPattern(c)
		}
		comparesEmpty := s.named && !isPairs
		if c.want != "" || comparesEmpty {
			s.criteria = append(s.criteria, c)
		}
	}
	return s
}

func matchPattern(c criterion) func(provenance.Identity) bool {
	if targets.CheckPattern(c.want) != nil { // the build has refused it
		return func(provenance.Identity) bool { return false }
	}
	pattern, err := regexp.Compile("^(?:" + c.want + ")$")
	return func(i provenance.Identity) bool {
		if c.field == namespaceField {
			return err == nil && pattern.MatchString(i.ID.EffectiveNamespace())
		}
		return err == nil && pattern.MatchString(fieldOf(i, c.field))
	}
}

func matchExactly(c criterion) func(provenance.Identity) bool {
	return func(i provenance.Identity) bool {
		if c.field == namespaceField {
			return i.ID.IsNsEquals(resid.NewResIdWithNamespace(i.ID.Gvk, "", c.want))
		}
		return fieldOf(i, c.field) == c.want
	}
}

func matchPairs(c criterion) func(provenance.Identity) bool {
	parsed, err := labels.Parse(c.want)
	return func(i provenance.Identity) bool { return err == nil && parsed.Matches(pairsOf(i, c.field)) }
}

// fieldOf returns the value that one of a target's plain fields is compared with.
func fieldOf(i provenance.Identity, field string) string {
	switch field {
	case groupField:
		return i.ID.Group
	case versionField:
		return i.ID.Version
	case kindField:
		return i.ID.Kind
	case nameField:
		return i.ID.Name
	}
	return i.ID.Namespace
}

func pairsOf(i provenance.Identity, field string) labels.Set {
	if field == labelField {
		return i.Labels
	}
	return i.Annotations
}

func (s selector) has(field string) bool {
	return slices.ContainsFunc(s.criteria, func(c criterion) bool { return c.field == field })
}

// accepts reports whether c holds for an object at one place in its timeline.
// Kustomize also matches an object's original name and namespace. A patch
// with no target matches any name that the object has had.
func (s selector) accepts(c criterion, timeline []provenance.Identity, now int) bool {
	isName := c.field == nameField || c.field == namespaceField
	isID := isName || c.field == kindField
	switch {
	case c.holds(timeline[now]):
		return true
	case s.final:
		return false
	case s.named && isID:
		return slices.ContainsFunc(timeline[:now], c.holds)
	}
	return isName && c.holds(timeline[0])
}

func (s selector) matches(timeline []provenance.Identity, now int) bool {
	return !slices.ContainsFunc(s.criteria, func(c criterion) bool { return !s.accepts(c, timeline, now) })
}
