// Package plugins makes a stage of a user's plug-in. It keeps secrets from the
// plug-in and from what it says, bounds its time, and records what it changed.
package plugins

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/sluice-gitops/sluice/api/plugin"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
	"github.com/sluice-gitops/sluice/stages/kit/phrase"
)

// Call is a plug-in of any kind.
type Call = func(context.Context, plugin.Request) (plugin.Response, error)

// Stage runs one plug-in.
type Stage struct {
	stages.Plugin
	Config json.RawMessage
	Call   Call
}

// Run implements [stages.Stage].
func (s Stage) Run(ctx context.Context, job *stages.Job) (stages.Result, error) {
	spec, err := stages.SpecSlot.Get(ctx, job.Payloads)
	if err != nil {
		return stages.Result{}, err
	}
	place := slices.IndexFunc(spec.Plugins, func(asked stages.Plugin) bool { return asked.Name == s.Name && asked.Digest == s.Digest })
	if place < 0 {
		return stages.Result{}, s.awaitReplacement(ctx)
	}
	r, err := readRender(ctx, job, spec, place)
	if err != nil {
		return stages.Result{}, err
	}
	secrets, err := stages.ReadSecrets(ctx, job.Payloads)
	if err != nil {
		return stages.Result{}, err
	}

	response, failure := s.ask(ctx, r)
	if ctx.Err() != nil {
		return stages.Result{}, ctx.Err()
	}
	say := newVoice(secrets, r.objects, response.Objects)
	step := stages.Step{Stage: s.Name, Kind: stages.StepPlugin, Field: "plug-in " + string(s.Name)}
	if failure == nil && response.Refusal == "" && response.Objects != nil {
		step.Effects, failure = r.replace(response.Objects)
	}
	step.Failed = failure != nil || response.Refusal != ""
	trace := stages.Trace{Steps: []stages.Step{step}, Order: r.order, NextID: r.nextID, Findings: say.findings(s.Name, response.Findings, r)}
	if err := stages.TraceSlot(s.Name).Put(ctx, job.Payloads, trace); err != nil {
		return stages.Result{}, err
	}
	switch {
	case failure != nil:
		return stages.Result{}, stages.Fail(stages.PluginFailedReason, fmt.Errorf("%s failed: %s", step.Field, say.text(failure.Error())))
	case response.Refusal != "":
		return stages.Result{}, stages.Fail(stages.PluginRefusedReason, fmt.Errorf("%s refused the run: %s", step.Field, say.text(response.Refusal)))
	case response.Objects != nil:
		stages.PostBuiltSlot.Refer(job.Payloads, cmp.Or(stages.PostBuiltSlot.Digest(job.Payloads), stages.ObjectsSlot.Digest(job.Payloads)))
		err = stages.ObjectsSlot.Put(ctx, job.Payloads, r.objects)
	}
	return stages.Result{Summary: phrase.Count(len(step.Effects), "object", "objects") + " changed, " + phrase.Count(len(response.Findings), "finding", "findings")}, err
}

// awaitReplacement keeps a job that is for another configuration. In a rolling
// update this worker soon stops, and so hands the job to one that has it.
func (s Stage) awaitReplacement(ctx context.Context) error {
	select {
	case <-ctx.Done():
	case <-time.After(s.Timeout):
	}
	return fmt.Errorf("plug-in %s failed: its worker has another configuration or version of it than the process that starts runs", s.Name)
}

// ask calls the plug-in, and returns its answer with Secrets' values back in place.
func (s Stage) ask(ctx context.Context, r *render) (plugin.Response, error) {
	request := plugin.Request{Namespace: r.namespace, Name: r.name, Config: s.Config, Objects: kubeobj.Objects{}}
	var withheld standIns
	for _, object := range r.objects {
		shown := object.DeepCopy()
		if !s.Secrets {
			withheld.withhold(shown)
		}
		request.Objects = append(request.Objects, shown)
	}
	response, err := s.callInTime(ctx, request)
	if err != nil {
		return plugin.Response{}, err
	}
	if err := checkFindings(response.Findings); err != nil {
		return plugin.Response{}, err
	}
	if response.Objects == nil {
		return response, nil
	}
	if response.Objects, err = asJSON(response.Objects); err != nil || response.Refusal != "" {
		return response, err
	}
	return response, withheld.restore(response.Objects)
}

// callInTime returns at the timeout, even if a Go function does not.
func (s Stage) callInTime(ctx context.Context, request plugin.Request) (plugin.Response, error) {
	late := fmt.Errorf("it timed out after %s", s.Timeout)
	ctx, cancel := context.WithTimeoutCause(ctx, s.Timeout, late)
	defer cancel()
	var response plugin.Response
	done := make(chan error, 1)
	go func() {
		var err error
		defer func() {
			if value := recover(); value != nil { // the worker's own recovery would not mask it
				err = fmt.Errorf("it panicked: %v", value)
			}
			done <- err
		}()
		response, err = s.Call(ctx, request)
	}()
	select {
	case err := <-done:
		return response, timedOut(ctx, err)
	case <-ctx.Done():
	}
	select {
	case err := <-done: // it may know more, such as that no process was there
		return plugin.Response{}, timedOut(ctx, cmp.Or(err, late))
	case <-time.After(lastWord):
		return plugin.Response{}, late
	}
}

// lastWord is how long a plug-in has, after its timeout, to say what it waited for.
const lastWord = time.Second

func timedOut(ctx context.Context, err error) error {
	if errors.Is(err, context.DeadlineExceeded) && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// asJSON gives objects the types that they would have from another process.
func asJSON(objects kubeobj.Objects) (decoded kubeobj.Objects, err error) {
	encoded, err := json.Marshal(objects)
	if err == nil {
		err = json.Unmarshal(encoded, &decoded)
	}
	return decoded, err
}
