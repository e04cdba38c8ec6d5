package child

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/rpc"
	"os"
	"runtime/debug"
	"sync/atomic"
	"time"

	"github.com/sluice-gitops/sluice/stages"
)

// Parent is a child's way to its job's payloads, and to all else that only the parent has.
type Parent struct {
	calls *rpc.Client
}

// Get implements [stages.Content].
func (p Parent) Get(_ context.Context, digest string) (value []byte, err error) {
	err = p.calls.Call("Calls.Get", digest, &value)
	return value, err
}

// Put implements [stages.Content].
func (p Parent) Put(_ context.Context, value []byte) (digest string, err error) {
	err = p.calls.Call("Calls.Put", value, &digest)
	return digest, err
}

// Ask has [Extra.Answer] answer a question.
func (p Parent) Ask(question []byte) (answer []byte, err error) {
	err = p.calls.Call("Calls.Ask", question, &answer)
	return answer, err
}

// StageFunc returns the stage for one job. Input is the job's [Extra.Input].
type StageFunc func(name stages.Name, input []byte, parent Parent) (stages.Stage, error)

// Serve is the main function of a child. It does jobs until the parent hangs up.
func Serve(stageFor StageFunc) error {
	jobs, jobsErr := connectionAt(jobsDescriptor)
	calls, callsErr := connectionAt(callsDescriptor)
	limits, limitsErr := connectionAt(limitDescriptor)
	if err := errors.Join(jobsErr, callsErr, limitsErr); err != nil {
		return fmt.Errorf("only sluice itself can start this command: %w", err)
	}
	parent := Parent{rpc.NewClient(calls)}
	server := rpc.NewServer()
	idle := time.AfterFunc(idleAfter, debug.FreeOSMemory)
	defer idle.Stop()
	batch := newBatch(parent)
	if err := server.Register(&Jobs{stageFor: stageFor, parent: parent, batch: batch, content: stages.CacheTrees(batch), limits: limits, idle: idle}); err != nil {
		return err
	}
	server.ServeConn(jobs)
	return nil
}

// Jobs serves a parent's requests. It is exported for net/rpc.
type Jobs struct {
	stageFor StageFunc
	parent   Parent
	batch    *batch
	// content is batch behind a cache.
	content stages.Content
	limits  io.Writer
	// idle gives back the memory of the last job, which the runtime would keep for minutes.
	idle *time.Timer
}

// idleAfter is how long a child keeps its free memory for the next job.
const idleAfter = 500 * time.Millisecond

// maxFileName keeps a child's last message within a socket's buffer.
const maxFileName = 1024

// exit ends the process at once, and tells the parent why.
func (j *Jobs) exit(passed limit, file string) {
	_ = json.NewEncoder(j.limits).Encode(limitError{Limit: passed, File: file[:min(len(file), maxFileName)]}) // the parent may be gone
	os.Exit(1)
}

// Run does one job. Its context never ends, since the parent kills the process instead.
func (j *Jobs) Run(request Request, response *Response) error {
	j.idle.Stop()
	defer j.idle.Reset(idleAfter)
	j.batch.begin(request.Values)
	var file atomic.Pointer[string]
	file.Store(new(""))
	ctx := stages.WithProgress(context.Background(), func(name string) { file.Store(&name) })
	job := &stages.Job{
		Run: request.Run, Kind: request.Kind, Namespace: request.Namespace, Name: request.Name, Revision: request.Revision,
		Payloads: stages.NewPayloads(j.content, request.Digests),
	}
	stopWatching := watch(request.Memory, allowedTime(ctx, job.Payloads), func(passed limit) { j.exit(passed, *file.Load()) })
	defer func() {
		if value := recover(); value != nil {
			response.setError(stages.Fail("Panic", fmt.Errorf("%s panicked: %v", request.Stage, value)))
			response.Stack = string(debug.Stack())
		}
		response.Digests = job.Payloads.Digests
		response.Unstored = j.batch.end()
		response.PeakMemory = stopWatching()
	}()
	stage, err := j.stageFor(request.Stage, request.Input, j.parent)
	if err == nil {
		response.Result, err = stage.Run(ctx, job)
	}
	response.setError(err)
	return nil
}
