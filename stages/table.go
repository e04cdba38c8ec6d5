package stages

import (
	"slices"

	"github.com/fluxcd/pkg/apis/meta"
)

// Name names a stage in routes, subjects and events.
type Name string

// The built-in stages.
const (
	// Fetch turns a source into a tree of files.
	Fetch Name = "fetch"
	// Keys unwraps SOPS data keys.
	Keys Name = "keys"
	// Lookup records what a chart's templates ask of the cluster, the clock and the random source.
	Lookup Name = "lookup"
	// Build loads the kustomization, or templates the chart.
	Build Name = "build"
	// Patch runs the patches, or the post-renderers.
	Patch Name = "patch"
	// Namespace runs the rest of kustomize's transformers.
	Namespace Name = "namespace"
	// PostBuild substitutes variables, and labels the objects.
	PostBuild Name = "postbuild"
	// Gate has no worker. A run waits there, holding nothing, until its controller admits it.
	Gate Name = "gate"
	// Apply writes and prunes.
	Apply Name = "apply"
	// LivePlan reads the cluster, and records what live patches are about to change.
	LivePlan Name = "live-plan"
	// LiveWrite makes those changes.
	LiveWrite Name = "live-write"
	// Health waits for the objects to become ready.
	Health Name = "health"
)

// Work says what a run has to do. [Route] turns it into stages.
type Work struct {
	// Render is false for a run that reuses a render, or that only deletes.
	Render bool
	// Chart renders a Helm chart, and not a kustomization. Without Render, it rolls a release back.
	Chart bool
	// Decrypt reads SOPS documents.
	Decrypt bool
	// Plugins follow the built-in stages of a render.
	Plugins []Name
	// Apply is false for a run that ends with its render.
	Apply bool
	// LivePatches has live patches to make or to take back.
	LivePatches bool
	// Health waits for the applied objects.
	Health bool
}

// Access is what a stage's worker needs of the cluster.
type Access int

// The levels of access. Each includes those before it.
const (
	// NoAccess reads only the run's payloads.
	NoAccess Access = iota
	// SecretAccess reads the Secrets that a spec names.
	SecretAccess
	// TargetAccess acts on the cluster that a spec leads to.
	TargetAccess
)

// Builtin declares one built-in stage.
type Builtin struct {
	Name Name
	// Role is the name in --stages that runs the stage's worker. The gate has none.
	Role   Name
	Access Access
	// FailureReason is the reason of the Ready condition if the stage fails and gives none.
	FailureReason string
	// Needed reports whether the stage is on the route of a run.
	Needed func(Work) bool
}

// Builtins returns the table of stages, in the order in which they run. Plug-ins run just before the gate.
func Builtins() []Builtin {
	const (
		artifactFailed  = meta.ArtifactFailedReason
		buildFailed     = meta.BuildFailedReason
		reconcileFailed = meta.ReconciliationFailedReason
	)
	return []Builtin{
		{Fetch, Fetch, SecretAccess, artifactFailed, func(w Work) bool { return w.Render }},
		{Keys, Keys, SecretAccess, buildFailed, func(w Work) bool { return w.Render && w.Decrypt }},
		{Lookup, Lookup, TargetAccess, buildFailed, func(w Work) bool { return w.Chart }},
		{Build, Build, NoAccess, buildFailed, func(w Work) bool { return w.Render }},
		{Patch, Patch, NoAccess, buildFailed, func(w Work) bool { return w.Render }},
		// Helm sets no namespace. The API server does that at install.
		{Namespace, Namespace, NoAccess, buildFailed, func(w Work) bool { return w.Render && !w.Chart }},
		{PostBuild, PostBuild, NoAccess, buildFailed, func(w Work) bool { return w.Render }},
		{Gate, "", NoAccess, reconcileFailed, func(w Work) bool { return w.Apply }},
		{Apply, Apply, TargetAccess, reconcileFailed, func(w Work) bool { return w.Apply }},
		{LivePlan, Apply, TargetAccess, reconcileFailed, func(w Work) bool { return w.Apply && w.LivePatches }},
		{LiveWrite, Apply, TargetAccess, reconcileFailed, func(w Work) bool { return w.Apply && w.LivePatches }},
		{Health, Health, TargetAccess, meta.HealthCheckFailedReason, func(w Work) bool { return w.Apply && w.Health }},
	}
}

// Route returns the stages that do the work, in order.
func Route(work Work) []Name {
	var route []Name
	for _, stage := range Builtins() {
		if stage.Name == Gate && work.Render {
			route = append(route, work.Plugins...)
		}
		if stage.Needed(work) {
			route = append(route, stage.Name)
		}
	}
	return route
}

// All returns every built-in stage and the plug-ins, in order.
func All(plugins []Name) []Name {
	var names []Name
	for _, stage := range Builtins() {
		if stage.Name == Gate {
			names = append(names, plugins...)
		}
		names = append(names, stage.Name)
	}
	return names
}

// Rendering returns every stage that can be part of a render, in order.
func Rendering(plugins []Name) []Name {
	all := All(plugins)
	return all[:slices.Index(all, Gate)]
}

// Roles returns the names that --stages takes, in order.
func Roles(plugins []Name) []Name {
	var roles []Name
	for _, name := range All(plugins) {
		if role := Describe(name).Role; role != "" && !slices.Contains(roles, role) {
			roles = append(roles, role)
		}
	}
	return roles
}

// IsBuiltin reports whether the table has a stage of that name.
func IsBuiltin(name Name) bool { return slices.Contains(All(nil), name) }

// Describe returns the table's entry for a stage. Any other name is taken for a plug-in's.
func Describe(name Name) Builtin {
	for _, stage := range Builtins() {
		if stage.Name == name {
			return stage
		}
	}
	needed := func(w Work) bool { return w.Render && slices.Contains(w.Plugins, name) }
	return Builtin{Name: name, Role: name, FailureReason: meta.BuildFailedReason, Needed: needed}
}
