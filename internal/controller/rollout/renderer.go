package rollout

import (
	"slices"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/stages"
)

// Renderer is what the operator adds to a render: the plug-ins and the flags of serve.
type Renderer struct {
	Plugins          stages.Plugins `json:"plugins,omitempty"`
	StrictPatches    bool           `json:"strictPatches,omitempty"`
	LenientVariables bool           `json:"lenientVariables,omitempty"`
	NoRemoteBases    bool           `json:"noRemoteBases,omitempty"`
}

// RendererOf returns the renderer of a run's spec.
func RendererOf(spec stages.Spec) Renderer {
	return Renderer{
		Plugins:          spec.Plugins,
		StrictPatches:    spec.Kustomization.StrictPatches,
		LenientVariables: spec.LenientVariables,
		NoRemoteBases:    spec.NoRemoteBases,
	}
}

// SpecOf returns the spec of a run that renders a member.
func (r Renderer) SpecOf(member *api.Kustomization) stages.Spec {
	spec := stages.Spec{Kustomization: member.Spec, Plugins: r.Plugins, LenientVariables: r.LenientVariables, NoRemoteBases: r.NoRemoteBases}
	spec.Kustomization.StrictPatches = member.Spec.StrictPatches || r.StrictPatches
	return spec
}

// HasPluginsOf reports whether both have the same plug-ins, with the same entries.
func (r Renderer) HasPluginsOf(other Renderer) bool {
	return slices.EqualFunc(r.Plugins, other.Plugins, func(a, b stages.Plugin) bool { return a.Name == b.Name && a.Digest == b.Digest })
}

// Equal compares what a run records.
func (r Renderer) Equal(other Renderer) bool {
	return r.HasPluginsOf(other) && r.StrictPatches == other.StrictPatches && r.LenientVariables == other.LenientVariables && r.NoRemoteBases == other.NoRemoteBases
}

// RenderedPart returns a member's spec without the fields that only say where, when and how to apply.
func RenderedPart(spec stages.Spec) stages.Spec {
	all := spec.Kustomization
	var none api.KustomizationSpec
	part := &spec.Kustomization
	if all.Member != nil {
		part.Member = &api.Membership{Fleet: all.Member.Fleet}
	}
	part.KubeConfig = none.KubeConfig
	part.Interval = none.Interval
	part.RetryInterval = none.RetryInterval
	part.Timeout = none.Timeout
	part.Suspend = none.Suspend
	part.DependsOn = none.DependsOn
	part.Wait = none.Wait
	part.HealthChecks = none.HealthChecks
	part.HealthCheckExprs = none.HealthCheckExprs
	part.DeletionPolicy = none.DeletionPolicy
	return spec
}
