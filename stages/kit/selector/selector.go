// Package selector converts a Kustomization's targets to the selectors that Flux's ssa package takes, and bounds
// their regular expressions. See [From] and [Check].
package selector

import (
	"github.com/fluxcd/pkg/apis/kustomize"
	"github.com/fluxcd/pkg/ssa/jsondiff"
)

// From returns a target in the form that ssa takes. Nil stays nil, which selects everything.
func From(target *kustomize.Selector) *jsondiff.Selector {
	if target == nil {
		return nil
	}
	return &jsondiff.Selector{
		Group: target.Group, Version: target.Version, Kind: target.Kind, Namespace: target.Namespace, Name: target.Name,
		LabelSelector: target.LabelSelector, AnnotationSelector: target.AnnotationSelector,
	}
}
