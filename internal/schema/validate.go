package schema

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	runtimeschema "k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/sluice-gitops/sluice/internal/spelling"
)

// Problem is one reason for which an API server would refuse an object, or drop a part of it.
type Problem struct {
	Kind ProblemKind
	// Pointer is the field. For [Missing] and [NoNamespace], it is the map that lacks a field.
	Pointer string
	// Why follows the field's name in a sentence. It quotes no value, except for [BreaksRule].
	Why string
	Fix string
}

// ProblemKind is what is wrong with a field.
type ProblemKind int

// The kinds of problem.
const (
	Invalid ProblemKind = iota
	Unknown
	Missing
	// BreaksRule is for a CEL rule of a CRD, whose message may quote any value within the field.
	BreaksRule
	// Unserved is an apiVersion or a kind that the cluster lacks.
	Unserved
	// NoNamespace is a problem only if no client supplies a namespace.
	NoNamespace
)

// Validate returns the problems of an object, and whether the catalog has a schema for it. It passes over
// values that are encrypted, or that still hold a variable.
func (c *Catalog) Validate(object *unstructured.Unstructured) (problems []Problem, hasSchema bool) {
	kind := object.GroupVersionKind()
	schema, unserved := c.find(kind)
	if unserved != nil {
		return []Problem{*unserved}, true
	}
	if schema == nil {
		return nil, false
	}
	root := *schema.root
	root.Properties = maps.Collect(maps.All(root.Properties))
	root.Properties["metadata"] = *c.kubernetes.metadata()
	fields := maps.Clone(object.Object)
	for _, key := range []string{"apiVersion", "kind", "status", "sops"} {
		delete(fields, key)
		root.Required = slices.DeleteFunc(slices.Clone(root.Required), func(required string) bool { return required == key })
	}
	w := &walker{}
	w.check(&root, "", fields)
	if len(w.problems) == 0 && w.metRules && !w.metUnknownValue && schema.rules != nil {
		w.problems = schema.rules.check(object.Object)
	}
	w.checkMetadata(object, schema)
	if schema.rules == nil {
		w.checkBuiltin(object)
	}
	return w.problems, true
}

// find returns neither a schema nor a problem for a kind that the catalog does not know.
func (c *Catalog) find(kind runtimeschema.GroupVersionKind) (*kindSchema, *Problem) {
	if c.kubernetes.serves(kind) {
		return c.kubernetes.schemaOf(kind), nil
	}
	if kinds := c.kubernetes.kindsIn(kind.Group); len(kinds) > 0 && len(c.given[kind.Group]) == 0 {
		if newest, found := c.kubernetes.newestOf(kind.GroupKind()); found {
			return nil, unservedVersion(kind, newest)
		}
		if slices.Contains(kinds, kind.Kind) {
			return nil, &Problem{Kind: Unserved, Pointer: "/apiVersion", Why: "is " + kind.GroupVersion().String() + ", which the cluster does not serve", Fix: "remove the object"}
		}
		return nil, c.misspeltKind(kind)
	}
	definitions := c.definitionsOf(kind.GroupKind())
	for _, d := range definitions {
		if d.serves(kind.Version) {
			return d.schemaOf(kind.Version), nil
		}
	}
	if len(definitions) > 0 && definitions[0].newest() != "" {
		return nil, unservedVersion(kind, runtimeschema.GroupVersion{Group: kind.Group, Version: definitions[0].newest()})
	}
	if isFluxGroup(kind.Group) {
		for _, d := range c.builtInCRDs(kind.Kind) {
			if d.kind.Kind == kind.Kind {
				return nil, unservedVersion(kind, runtimeschema.GroupVersion{Group: d.kind.Group, Version: d.newest()})
			}
		}
	}
	return nil, c.misspeltKind(kind)
}

func isFluxGroup(group string) bool { return strings.HasSuffix(group, ".toolkit.fluxcd.io") }

func unservedVersion(kind runtimeschema.GroupVersionKind, served runtimeschema.GroupVersion) *Problem {
	if strings.Contains(kind.Version, "${") {
		return nil
	}
	return &Problem{
		Kind: Unserved, Pointer: "/apiVersion", Fix: fmt.Sprintf("write %s, and adapt the fields that differ", served),
		Why: fmt.Sprintf("is %s, in which the cluster serves no %s", kind.GroupVersion(), kind.Kind),
	}
}

// misspeltKind returns nil unless a kind is nearly one of its group. Another CRD may add kinds to a group.
func (c *Catalog) misspeltKind(kind runtimeschema.GroupVersionKind) *Problem {
	kinds := c.kindsIn(kind.Group)
	meant := spelling.Nearest(kind.Kind, kinds)
	isClosed := isFluxGroup(kind.Group) || len(c.kubernetes.kindsIn(kind.Group)) > 0
	isSure := isClosed || strings.EqualFold(meant, kind.Kind)
	if meant == "" || !isSure || slices.Contains(kinds, kind.Kind) {
		return nil
	}
	return &Problem{Kind: Unserved, Pointer: "/kind", Why: fmt.Sprintf("is %s, which %s does not have", kind.Kind, kind.GroupVersion()), Fix: "write " + meant}
}
