package replay

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/engine"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/store"
)

// script is the part of a run that its replay depends on.
type script struct {
	object bus.Key
	steps  []step
	// reused has the payloads of the render that the run reused, if it reused one. Such a run has no
	// events of render stages, so its steps do not say what each stage wrote.
	reused map[string]string
	// notReplayed names the run's other stages.
	notReplayed []string
}

// step is one render stage as it was recorded.
type step struct {
	engine.Worker
	// given has the payloads that the run's start and its other stages added since the previous step.
	given           map[string]string
	wrote           map[string]string
	recordedFailure failure
	writer          store.Writer
}

// failure is the zero value for a stage that succeeded.
type failure struct{ reason, message string }

func (f failure) isSet() bool { return f != failure{} }

func (r *Replayer) scriptOf(run store.Run) script {
	first := run.First()
	s := script{object: first.Object}
	s.object.Kind = store.OwnerKind(first.Object)
	given := inputsOf(first.Payloads)
	for i, entry := range run[1:] {
		wrote := changes(run[i].Payloads, entry.Payloads)
		index := slices.IndexFunc(r.pure, func(w engine.Worker) bool { return string(w.Name) == entry.Stage })
		switch {
		case index < 0:
			s.notReplayed = append(s.notReplayed, entry.Stage)
			maps.Copy(given, wrote)
		case isRepeatable(entry):
			next := step{Worker: r.pure[index], given: given, wrote: wrote, writer: entry.Writer}
			if entry.Outcome == store.Failed {
				next.recordedFailure = failure{entry.Reason, entry.Message}
			}
			s.steps = append(s.steps, next)
			given = map[string]string{}
		}
	}
	if first.Reuses != "" && len(s.steps) == 0 {
		var plugins []string
		s.reused, plugins = beforePlugins(first.Payloads)
		s.notReplayed = append(plugins, s.notReplayed...)
		s.steps = r.wholeRender(s.object, inputsOf(first.Payloads))
		for i := range s.steps {
			s.steps[i].writer = first.Writer
		}
	}
	return s
}

// beforePlugins returns the payloads of a reused render as postbuild left them, and the plug-ins that followed.
func beforePlugins(reused map[string]string) (payloads map[string]string, plugins []string) {
	payloads = map[string]string{}
	for _, slot := range slices.Sorted(maps.Keys(reused)) {
		stage, isTrace := stages.TracedStage(slot)
		switch {
		case isTrace && !stages.IsBuiltin(stage):
			plugins = append(plugins, string(stage))
		case stages.TraitsOf(slot).Has(stages.RenderInput | stages.Intermediate | stages.RenderOutput):
			payloads[slot] = reused[slot]
		}
	}
	if postBuilt := reused[string(stages.PostBuiltSlot)]; postBuilt != "" {
		payloads[string(stages.ObjectsSlot)] = postBuilt
	}
	return payloads, plugins
}

// wholeRender returns a step for each pure stage that renders an object of this kind.
func (r *Replayer) wholeRender(object bus.Key, inputs map[string]string) (steps []step) {
	route := stages.Route(stages.Work{Render: true, Chart: object.Kind == helmv2.HelmReleaseKind})
	for _, worker := range r.pure {
		if slices.Contains(route, worker.Name) {
			steps = append(steps, step{Worker: worker})
		}
	}
	steps[0].given = inputs
	return steps
}

// isRepeatable reports whether a stage's inputs decided its outcome. A failure with no reason came
// from the store or the worker, as one of a full store did. A limit of memory or time depends on the machine.
func isRepeatable(entry store.Entry) bool {
	if entry.Outcome == store.Failed {
		return !slices.Contains([]string{"", stages.StoreFullReason, stages.LimitReason}, entry.Reason)
	}
	return entry.Outcome == store.Succeeded
}

func inputsOf(payloads map[string]string) map[string]string {
	inputs := map[string]string{}
	for slot, digest := range payloads {
		if digest != "" && stages.TraitsOf(slot).Has(stages.RenderInput) {
			inputs[slot] = digest
		}
	}
	return inputs
}

// changes returns the slots whose digests differ. A slot that was emptied has the digest "".
func changes(before, after map[string]string) map[string]string {
	changed := map[string]string{}
	maps.Copy(changed, after)
	for slot, digest := range before {
		if after[slot] == digest {
			delete(changed, slot)
		} else {
			changed[slot] = after[slot]
		}
	}
	return changed
}

// final returns the recorded payloads as the last render stage left them.
func (s script) final() map[string]string {
	state := map[string]string{}
	maps.Copy(state, s.reused)
	for _, step := range s.steps {
		maps.Copy(state, step.given)
		maps.Copy(state, step.wrote)
	}
	return state
}

// scriptID is equal for scripts whose replays are equal.
type scriptID [sha256.Size]byte

func (s script) id() scriptID {
	text := fmt.Appendf(nil, "%q %q %q %q", s.object.Kind, s.object.Namespace, s.object.Name, s.reused)
	for _, step := range s.steps {
		text = fmt.Appendf(text, "%q %q %q %q", step.Name, step.given, step.wrote, step.recordedFailure)
	}
	return sha256.Sum256(text)
}
