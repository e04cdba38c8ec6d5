// Package child runs the stages that execute users' input in child processes. A template or a kustomize
// build cannot be interrupted from inside, and shares its memory with all else in its process.
//
// A child has one job at a time, and reads and writes its payloads through the parent. It ends itself at a
// limit of memory or CPU time, and the parent kills it when the job is cancelled. Start at [Pool.Run] for
// the parent, and at [Serve] for the child.
package child

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"
	"k8s.io/utils/lru"

	"github.com/sluice-gitops/sluice/stages"
)

const (
	// MinMemory is the least that a pool can work with.
	MinMemory = minSlots * 64 << 20
	// minSlots leaves a large job three quarters of the memory.
	minSlots = 4
	// usualSlot is enough for nearly all renders. More cores do not make a slot smaller than this.
	usualSlot = 128 << 20
	// SlowAfter is how long a job keeps the others from a core.
	SlowAfter = 2 * time.Second
	// knownLarge is how many large jobs a pool remembers, to spare them the first try.
	knownLarge = 1024
)

// Options configure a [Pool].
type Options struct {
	// Command starts a program that calls [Serve].
	Command Command
	// Memory is what all children may use together, in bytes.
	Memory int64
	Logger *zap.Logger
}

// Extra is what a stage needs beside its payloads.
type Extra struct {
	// Input reaches the child with the job.
	Input []byte
	// ReadAhead names the slots that the stage is likely to read. They reach the child with the job.
	ReadAhead []string
	// Answer, which may be nil, serves the child's calls of [Parent.Ask].
	Answer func(question []byte) ([]byte, error)
}

// Pool starts children on demand, and admits jobs by the memory that they need.
type Pool struct {
	options  Options
	capacity capacity
	// large has the jobs that did not fit in a slot when they last ran.
	large *lru.Cache
	// borrower is full during a turn of [Pool.Borrow].
	borrower chan struct{}

	mutex   sync.Mutex
	running []*ticket
	waiting []*ticket
	idle    []*process
}

// NewPool returns a pool with no children.
func NewPool(options Options) *Pool {
	cores := runtime.GOMAXPROCS(0)
	slots := max(minSlots, min(cores+2, int(options.Memory/usualSlot)))
	return &Pool{options: options, capacity: capacity{slots: slots, cores: cores}, large: lru.New(knownLarge), borrower: make(chan struct{}, 1)}
}

// Prestart starts a child ahead of the first job, so that it gets ready while the caller does. The job reports any error.
func (p *Pool) Prestart() {
	if child, err := p.take(); err == nil && !p.keep(child) {
		child.stop()
	}
}

// Close ends the children. No job may be running.
func (p *Pool) Close() { p.stopIdle() }

// Run runs a stage in a child. A job that does not fit in a slot runs again with all slots but one.
func (p *Pool) Run(ctx context.Context, stage stages.Name, job *stages.Job, extra Extra) (stages.Result, error) {
	key := fmt.Sprintln(stage, job.Kind, job.Namespace, job.Name)
	_, large := p.large.Get(key)
	response, err := p.try(ctx, stage, job, extra, large)
	if passed, ok := errors.AsType[*limitError](err); ok && passed.Limit == memoryLimit && !large {
		response, err = p.try(ctx, stage, job, extra, true)
	}
	if response.PeakMemory > p.memoryOf(&ticket{}) {
		p.large.Add(key, nil)
	} else {
		p.large.Remove(key)
	}
	if response.Stack != "" {
		p.options.Logger.Error("stage panicked", zap.String("run", job.Run), zap.String("stack", response.Stack))
	}
	return response.Result, p.explainLimit(ctx, stage, job, err)
}

// explainLimit turns a limit that a child has passed into the run's failure.
func (p *Pool) explainLimit(ctx context.Context, stage stages.Name, job *stages.Job, err error) error {
	passed, ok := errors.AsType[*limitError](err)
	if !ok {
		return err
	}
	if stage == stages.Lookup {
		stage = "the chart" // lookup is the first to run the templates, whether or not they look anything up
	}
	switch passed.Limit {
	case memoryLimit:
		err = fmt.Errorf("%s needs more than the %d MiB of memory that one render may use: make the input smaller, or raise --render-memory",
			stage, p.memoryOf(&ticket{large: true})>>20)
	case timeLimit:
		err = fmt.Errorf("%s did not end within its %s of CPU time: make the input smaller, or raise spec.timeout, up to %s",
			stage, allowedTime(ctx, job.Payloads), maxTime)
	case stackLimit:
		err = fmt.Errorf("%s needs more than the %d MiB of stack that one render may use: look for a template that calls itself without end", stage, maxStack>>20)
	}
	if passed.File != "" {
		err = fmt.Errorf("%s: %w", passed.File, err)
	}
	return stages.Fail(stages.LimitReason, err)
}

func (p *Pool) memoryOf(job *ticket) int64 {
	return p.options.Memory / int64(p.capacity.slots) * int64(p.capacity.slotsOf(job))
}

func (p *Pool) try(ctx context.Context, stage stages.Name, job *stages.Job, extra Extra, large bool) (Response, error) {
	claim := &ticket{tenant: job.Namespace, large: large, admitted: make(chan struct{})}
	p.update(func() { p.waiting = append(p.waiting, claim) })
	defer p.leave(claim)
	select {
	case <-claim.admitted:
	case <-ctx.Done():
		return Response{}, ctx.Err()
	}
	defer time.AfterFunc(SlowAfter, func() { p.update(func() { claim.slow = true }) }).Stop()

	child, err := p.take()
	if err != nil {
		return Response{}, err
	}
	if large {
		p.stopIdle() // they hold the memory of their slots
	}
	response, err := child.run(ctx, job, extra, Request{
		Stage: stage, Run: job.Run, Kind: job.Kind, Namespace: job.Namespace, Name: job.Name, Revision: job.Revision,
		Digests: job.Payloads.Digests, Values: readAhead(ctx, job.Payloads, extra.ReadAhead), Input: extra.Input, Memory: p.memoryOf(claim),
	})
	outgrewSlot := response.PeakMemory > p.memoryOf(&ticket{})
	if child.hasExited() || outgrewSlot || !p.keep(child) {
		child.stop()
	}
	return response, err
}

func (p *Pool) leave(claim *ticket) {
	p.update(func() {
		isClaim := func(other *ticket) bool { return other == claim }
		p.waiting = slices.DeleteFunc(p.waiting, isClaim)
		p.running = slices.DeleteFunc(p.running, isClaim)
	})
}

// update makes a change, and then admits every job that may start.
func (p *Pool) update(change func()) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	change()
	for i := p.capacity.next(p.running, p.waiting); i >= 0; i = p.capacity.next(p.running, p.waiting) {
		close(p.waiting[i].admitted)
		p.running = append(p.running, p.waiting[i])
		p.waiting = slices.Delete(p.waiting, i, i+1)
	}
}

// take returns the child that worked last, whose caches are the warmest, or else a new one.
func (p *Pool) take() (child *process, err error) {
	p.update(func() {
		p.idle = slices.DeleteFunc(p.idle, (*process).hasExited)
		if last := len(p.idle) - 1; last >= 0 {
			child = p.idle[last]
			p.idle = p.idle[:last]
		}
	})
	if child != nil {
		return child, nil
	}
	return p.options.Command.start()
}

// keep reports whether the child is now idle. One for each core is enough, since more start only beside slow jobs.
func (p *Pool) keep(child *process) (kept bool) {
	p.update(func() {
		kept = len(p.idle) < p.capacity.cores
		if kept {
			p.idle = append(p.idle, child)
		}
	})
	return kept
}

func (p *Pool) stopIdle() {
	var idle []*process
	p.update(func() {
		idle = p.idle
		p.idle = nil
	})
	var stopped sync.WaitGroup
	for _, child := range idle {
		stopped.Go(child.stop)
	}
	stopped.Wait()
}
