package replay

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/engine"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/store"
)

// script is all of a run that its replay depends on.
type script struct {
	object bus.Key
	steps  []step
	// reused is set for a run that took a render over. It is all that the steps left behind.
	reused map[string]string
	// others are the run's stages that are not rendered again.
	others []string
}

// step is one render stage as it was recorded.
type step struct {
	engine.Worker
	// given is what the run's start and its other stages supplied since the step before.
	given   map[string]string
	wrote   map[string]string
	failure failure
	writer  store.Writer
}

// failure is the zero value for a stage that succeeded.
type failure struct{ reason, message string }

func (r *Replayer) scriptOf(run store.Run) script {
	first := run.First()
	s, given := script{object: first.Object}, inputsOf(first.Payloads)
	for i, entry := range run[1:] {
		wrote := changes(run[i].Payloads, entry.Payloads)
		at := slices.IndexFunc(r.pure, func(w engine.Worker) bool { return string(w.Name) == entry.Stage })
		switch {
		case at < 0:
			s.others = append(s.others, entry.Stage)
			maps.Copy(given, wrote)
		case decided(entry):
			next := step{Worker: r.pure[at], given: given, wrote: wrote, writer: entry.Writer}
			if entry.Outcome == store.Failed {
				next.failure = failure{entry.Reason, entry.Message}
			}
			s.steps, given = append(s.steps, next), map[string]string{}
		}
	}
	if first.Reuses != "" && len(s.steps) == 0 {
		var plugins []string
		s.reused, plugins = beforePlugins(first.Payloads)
		s.steps, s.others = r.wholeRender(first.Object, inputsOf(first.Payloads)), append(plugins, s.others...)
		for i := range s.steps {
			s.steps[i].writer = first.Writer
		}
	}
	return s
}

// beforePlugins returns a render that was taken over as postbuild left it, and the plug-ins that followed.
func beforePlugins(reused map[string]string) (payloads map[string]string, plugins []string) {
	payloads = maps.Clone(reused)
	if postBuilt := reused[string(stages.PostBuiltSlot)]; postBuilt != "" {
		payloads[string(stages.ObjectsSlot)] = postBuilt
	}
	for _, slot := range slices.Sorted(maps.Keys(reused)) {
		stage, isTrace := strings.CutPrefix(slot, string(stages.TraceSlot("")))
		if isTrace && !stages.IsBuiltin(stages.Name(stage)) {
			delete(payloads, slot)
			plugins = append(plugins, stage)
		}
	}
	return payloads, plugins
}

func (r *Replayer) wholeRender(object bus.Key, inputs map[string]string) (steps []step) {
	for _, worker := range r.pure {
		if object.Kind != helmv2.HelmReleaseKind || slices.Contains(stages.Route(stages.Work{Render: true, Chart: true}), worker.Name) {
			steps = append(steps, step{Worker: worker})
		}
	}
	steps[0].given = inputs
	return steps
}

// decided reports whether a stage's inputs decided its outcome. A failure with
// no reason is one of the store or the worker.
func decided(entry store.Entry) bool {
	return entry.Outcome == store.Succeeded || entry.Outcome == store.Failed && entry.Reason != ""
}

func inputsOf(payloads map[string]string) map[string]string {
	inputs := map[string]string{}
	for _, slot := range stages.SlotsWith(stages.RenderInput) {
		if payloads[slot] != "" {
			inputs[slot] = payloads[slot]
		}
	}
	return inputs
}

// scriptID is equal for runs whose replays must be.
type scriptID [sha256.Size]byte

func (s script) id() scriptID {
	text := fmt.Appendf(nil, "%q %q", s.object.Namespace, s.object.Name)
	for _, step := range s.steps {
		text = fmt.Appendf(text, "%q %q %q %q", step.Name, step.given, step.wrote, step.failure)
	}
	// These change from run to run, and no render stage reads or writes them.
	reused := maps.Clone(s.reused)
	delete(reused, string(stages.OwnerSlot))
	delete(reused, string(stages.SourceSlot))
	return sha256.Sum256(fmt.Appendf(text, "%q", reused))
}

// render is one step as it went this time.
type render struct {
	step
	// state is all the payloads afterwards, and written the ones that the stage wrote.
	state, written map[string]string
	ended          failure
	// fault is a failure to read the record.
	fault error
}

// render runs the steps until one fails.
func (s script) render(ctx context.Context, content *scratch) []render {
	var renders []render
	payloads := stages.NewPayloads(content, nil)
	for _, step := range s.steps {
		maps.Copy(payloads.Digests, step.given)
		before := maps.Clone(payloads.Digests)
		err := guarded(string(step.Name), func() error {
			_, err := step.Stage.Run(ctx, &stages.Job{Kind: s.object.Kind, Namespace: s.object.Namespace, Name: s.object.Name, Payloads: payloads})
			return err
		})
		now := render{step: step, state: maps.Clone(payloads.Digests), written: changes(before, payloads.Digests), fault: content.fault}
		if failed, ok := errors.AsType[*stages.Failure](err); ok {
			now.ended = failure{failed.Reason, err.Error()}
		} else if now.fault == nil {
			now.fault = err
		}
		if renders = append(renders, now); err != nil {
			break
		}
	}
	return renders
}

// guarded turns a panic into the failure that a worker records for it. A bundle
// can hold payloads that no stage ever wrote.
func guarded(name string, work func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = stages.Fail("Panic", fmt.Errorf("%s panicked: %v", name, value))
		}
	}()
	return work()
}

// expected returns the recorded digest of each slot that step i wrote, then or now.
func (s script) expected(i int, renders []render) map[string]string {
	want := map[string]string{}
	if s.reused != nil {
		for slot := range renders[i].written {
			overwritten := slices.ContainsFunc(renders[i+1:], func(later render) bool { return later.written[slot] != "" })
			// After a failure, only a trace is known to be what the record's last writer left.
			_, kept := s.reused[slot]
			if !overwritten && (kept || stages.TraitsOf(slot).Has(stages.RenderOutput) && slot != string(stages.ReadsSlot)) && (renders[len(renders)-1].ended == failure{} || slot == string(stages.TraceSlot(renders[i].Name))) {
				want[slot] = s.reused[slot]
			}
		}
		return want
	}
	recorded := map[string]string{}
	for _, step := range s.steps[:i+1] {
		maps.Copy(recorded, step.given)
		maps.Copy(recorded, step.wrote)
	}
	maps.Copy(want, s.steps[i].wrote)
	for slot := range renders[i].written {
		if slot != string(stages.ReadsSlot) || recorded[slot] != "" { // an older Sluice did not record them
			want[slot] = recorded[slot]
		}
	}
	return want
}
