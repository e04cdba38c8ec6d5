// Package plugins turns a user's plug-in into a stage. It hides secrets from the plug-in, masks them
// in its messages, enforces its timeout, and records what it changed. Start at [Stage].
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
	// Removes lets the plug-in leave objects out of its response.
	Removes bool
}

// Run implements [stages.Stage].
func (s Stage) Run(ctx context.Context, job *stages.Job) (stages.Result, error) {
	spec, err := stages.SpecSlot.Get(ctx, job.Payloads)
	if err != nil {
		return stages.Result{}, err
	}
	index := slices.IndexFunc(spec.Plugins, func(asked stages.Plugin) bool { return asked.Name == s.Name && asked.Digest == s.Digest })
	if index < 0 {
		return stages.Result{}, s.awaitReplacement(ctx)
	}
	r, err := readRender(ctx, job, spec, index)
	if err != nil {
		return stages.Result{}, err
	}
	secrets, err := stages.ReadSecrets(ctx, job.Payloads)
	if err != nil {
		return stages.Result{}, err
	}

	response, failure := s.invoke(ctx, r)
	if ctx.Err() != nil {
		return stages.Result{}, ctx.Err()
	}
	sanitize := newSanitizer(secrets, r.objects, response.Objects)
	step := stages.Step{Stage: s.Name, Kind: stages.StepPlugin, Field: "plug-in " + string(s.Name)}
	if failure == nil && response.Refusal == "" && response.Objects != nil {
		step.Effects, failure = r.replace(response.Objects, s.Removes)
	}
	step.Failed = failure != nil || response.Refusal != ""
	trace := stages.Trace{Steps: []stages.Step{step}, Order: r.order, NextID: r.nextID, Findings: sanitize.findings(s.Name, response.Findings, r)}
	if err := stages.TraceSlot(s.Name).Put(ctx, job.Payloads, trace); err != nil {
		return stages.Result{}, err
	}
	switch {
	case failure != nil:
		return stages.Result{}, stages.Fail(stages.PluginFailedReason, fmt.Errorf("%s failed: %s", step.Field, sanitize.text(failure.Error())))
	case response.Refusal != "":
		return stages.Result{}, stages.Fail(stages.PluginRefusedReason, fmt.Errorf("%s refused the run: %s", step.Field, sanitize.text(response.Refusal)))
	case response.Objects != nil:
		stages.PostBuiltSlot.Refer(job.Payloads, cmp.Or(stages.PostBuiltSlot.Digest(job.Payloads), stages.ObjectsSlot.Digest(job.Payloads)))
		err = stages.ObjectsSlot.Put(ctx, job.Payloads, r.objects)
	}
	return stages.Result{Summary: phrase.Count(len(step.Effects), "object", "objects") + " changed, " + phrase.Count(len(response.Findings), "finding", "findings")}, err
}

// awaitReplacement holds a job that was started with another configuration of the plug-in. In a
// rolling update this worker soon stops, and the job goes to an updated worker.
func (s Stage) awaitReplacement(ctx context.Context) error {
	select {
	case <-ctx.Done():
	case <-time.After(s.Timeout):
	}
	return fmt.Errorf("plug-in %s failed: its worker has another configuration or version of it than the process that starts runs", s.Name)
}

// invoke calls the plug-in, and returns its response with the values of Secrets restored.
func (s Stage) invoke(ctx context.Context, r *render) (plugin.Response, error) {
	request := plugin.Request{Namespace: r.namespace, Name: r.name, Config: s.Config, Objects: kubeobj.Objects{}}
	var hidden placeholders
	for _, object := range r.objects {
		shown := object.DeepCopy()
		if !s.Secrets {
			hidden.hide(shown)
		}
		request.Objects = append(request.Objects, shown)
	}
	response, err := s.callWithTimeout(ctx, request)
	if err != nil {
		return plugin.Response{}, err
	}
	if err := checkFindings(response.Findings); err != nil {
		return plugin.Response{}, err
	}
	if response.Objects == nil {
		return response, nil
	}
	response.Objects, err = asJSON(response.Objects)
	if err != nil || response.Refusal != "" {
		return response, err
	}
	return response, hidden.restore(response.Objects)
}

// callWithTimeout returns at the timeout, even if a Go function does not.
func (s Stage) callWithTimeout(ctx context.Context, request plugin.Request) (plugin.Response, error) {
	errTimeout := fmt.Errorf("it timed out after %s", s.Timeout)
	ctx, cancel := context.WithTimeoutCause(ctx, s.Timeout, errTimeout)
	defer cancel()
	var response plugin.Response
	done := make(chan error, 1)
	go func() {
		var err error
		defer func() {
			if value := recover(); value != nil { // the worker's own recover would not mask the value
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
	case err := <-done: // the plug-in's error may say more, such as that no process listens
		return plugin.Response{}, timedOut(ctx, cmp.Or(err, errTimeout))
	case <-time.After(timeoutGrace):
		return plugin.Response{}, errTimeout
	}
}

// timeoutGrace is how long a plug-in has, after its timeout, to return its own error.
const timeoutGrace = time.Second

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
