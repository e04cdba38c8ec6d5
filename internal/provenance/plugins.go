package provenance

import "github.com/sluice-gitops/sluice/stages"

// Plugin is what one plug-in stage did in one run.
type Plugin struct {
	Name stages.Name `json:"name"`
	// Verdict is Applied, Unchanged or Failed.
	Verdict Verdict `json:"verdict"`
	// Objects names those that it changed. A change with no field made or deleted its object.
	Objects []string `json:"objects"`
	Changes []Change `json:"changes"`
}

// Plugins returns what each of the run's plug-ins did, in order.
func (r *Run) Plugins() (plugins []Plugin) {
	for i, step := range r.steps {
		if step.Kind != stages.StepPlugin {
			continue
		}
		plugin := Plugin{Name: step.Stage, Verdict: Unchanged, Objects: []string{}, Changes: []Change{}}
		for _, effect := range step.Effects {
			o := r.allObjects[effect.Object]
			plugin.Verdict = Applied
			plugin.Objects = append(plugin.Objects, o.Name())
			plugin.Changes = append(plugin.Changes, o.maskedEffect(i, effect)...)
		}
		if step.Failed {
			plugin.Verdict = Failed
		}
		plugins = append(plugins, plugin)
	}
	return plugins
}
