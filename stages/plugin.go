package stages

import (
	"path"
	"slices"
	"time"
)

// The [Failure] reasons of a plug-in stage.
const (
	PluginRefusedReason = "PluginRefused"
	PluginFailedReason  = "PluginFailed"
)

// Plugin is a stage that the operator has added after postbuild. A run's spec records the fields that
// affect the render.
type Plugin struct {
	Name Name `json:"name"`
	// Digest changes with the plug-in's configuration.
	Digest string `json:"digest"`
	// Secrets lets the plug-in read the data of Secrets.
	Secrets bool `json:"secrets,omitempty"`

	Timeout time.Duration `json:"-"`
	// Only and Except are patterns of [path.Match] for a Kustomization's namespace/name.
	Only   []string `json:"-"`
	Except []string `json:"-"`
}

// Plugins are stages in the order in which they run.
type Plugins []Plugin

// For returns the plug-ins that run for a Kustomization. The name is that in its owner labels.
func (p Plugins) For(namespace, name string) (chosen Plugins) {
	matches := func(pattern string) bool {
		matched, _ := path.Match(pattern, namespace+"/"+name) // the pattern was validated with the configuration
		return matched
	}
	for _, plugin := range p {
		included := plugin.Only == nil || slices.ContainsFunc(plugin.Only, matches)
		if included && !slices.ContainsFunc(plugin.Except, matches) {
			chosen = append(chosen, plugin)
		}
	}
	return chosen
}

// Names returns the plug-ins' stage names, for a route.
func (p Plugins) Names() (names []Name) {
	for _, plugin := range p {
		names = append(names, plugin.Name)
	}
	return names
}
