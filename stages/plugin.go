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

// Plugin is a stage that the operator has added after postbuild. A run's spec
// records as much of it as decides a render.
type Plugin struct {
	Name Name `json:"name"`
	// Digest changes with its configuration.
	Digest string `json:"digest"`
	// Secrets lets it read the data of Secrets.
	Secrets bool `json:"secrets,omitempty"`

	Timeout time.Duration `json:"-"`
	// Only and Except are patterns of [path.Match] for a Kustomization's namespace/name.
	Only   []string `json:"-"`
	Except []string `json:"-"`
}

// Plugins are stages in the order in which they run.
type Plugins []Plugin

// For returns those that run for a Kustomization, by the name in its owner labels.
func (p Plugins) For(namespace, name string) (chosen Plugins) {
	fits := func(pattern string) bool {
		matched, _ := path.Match(pattern, namespace+"/"+name) // the configuration has checked it
		return matched
	}
	for _, plugin := range p {
		if (plugin.Only == nil || slices.ContainsFunc(plugin.Only, fits)) && !slices.ContainsFunc(plugin.Except, fits) {
			chosen = append(chosen, plugin)
		}
	}
	return chosen
}

// Names returns their stages, for a route.
func (p Plugins) Names() (names []Name) {
	for _, plugin := range p {
		names = append(names, plugin.Name)
	}
	return names
}
