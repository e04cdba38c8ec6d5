// Package engine starts runs and moves them through their stages.
//
// An object has one run at a time. Its newest event says which stage the run waits for, and whoever
// appends the next event first decides the outcome.
//
// Start at [Engine.Start], which appends a run's first event, and at [Engine.Work], which runs the
// workers. The package's example adds a stage.
package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"runtime/debug"
	"slices"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/phrase"
	"github.com/sluice-gitops/sluice/store"
)

// maxMessage keeps an event's text within what a status condition holds.
const maxMessage = 16 << 10

// ErrBusy means that an object's run has not ended yet.
var ErrBusy = errors.New("the previous run has not ended")

// Engine writes the events of runs.
type Engine struct {
	Log *store.Log
	// Bus and Content are nil in an engine from [NewLocal].
	Bus     *bus.Bus
	Content *store.Payloads
	// Appended, if set, is called with each event that this engine appends, and with the event before it.
	Appended func(previous, entry store.Entry)

	broker       broker
	payloadCache *payloadCache
	logger       *zap.Logger
	writer       store.Writer
	stopCause    atomic.Pointer[error]
	// lastAppended is the sequence of one of the last events that this engine has appended.
	lastAppended atomic.Uint64
}

// New returns an engine on b, whose payloads are sealed with key.
func New(ctx context.Context, b *bus.Bus, key store.Key, logger *zap.Logger) (*Engine, error) {
	content, err := store.OpenPayloads(ctx, b, key)
	if err != nil {
		return nil, err
	}
	e := newEngine(b, content, logger)
	e.Bus = b
	e.Content = content
	return e, nil
}

// NewLocal returns an engine whose runs end with the process.
func NewLocal(log *bus.Local, content *store.LocalPayloads, logger *zap.Logger) *Engine {
	return newEngine(log, content, logger)
}

func newEngine(b broker, content payloadStore, logger *zap.Logger) *Engine {
	return &Engine{Log: store.NewLog(b), broker: b, payloadCache: newPayloadCache(content), logger: logger, writer: ThisWriter()}
}

// NewPayloads returns an empty set, for the inputs of a [Plan].
func (e *Engine) NewPayloads() *stages.Payloads {
	return stages.NewPayloads(&pendingContent{payloadCache: e.payloadCache}, nil)
}

// Payloads returns a run's payloads as of entry.
func (e *Engine) Payloads(entry store.Entry) *stages.Payloads {
	return stages.NewPayloads(e.payloadCache, entry.Payloads)
}

// Plan is a run that has yet to start.
type Plan struct {
	Object bus.Key
	Route  []stages.Name
	// Reason is one word for what starts the run. Message says the same for people.
	Reason, Message string
	// Revision is the source's revision, if it is known already.
	Revision string
	Inputs   *stages.Payloads
	// Reuses is the id of the run whose render is among the inputs, or "".
	Reuses string
	// AfterQuiet says that the object's newest run changed nothing, so retention may drop that run from
	// the middle of the chain.
	AfterQuiet bool
	// These go into the first event as they are.
	Target   string
	Requests []store.Request
	Gap      *store.Gap
}

// route validates the route. A stage may appear only once, since an event's stage gives its position.
func (p Plan) route() ([]string, error) {
	if len(p.Route) == 0 {
		return nil, fmt.Errorf("%s: a run needs a route", p.Object)
	}
	var route []string
	for _, stage := range p.Route {
		name := string(stage)
		if name == "" || name == store.Start || name == store.End || slices.Contains(route, name) {
			return nil, fmt.Errorf("%s: %q is reserved, or comes twice in the route %v", p.Object, name, p.Route)
		}
		route = append(route, name)
	}
	return route, nil
}

// Start appends a run's first event. It returns [ErrBusy] while the object has
// another run, and [bus.ErrConflict] if someone else started one first.
func (e *Engine) Start(ctx context.Context, plan Plan) (store.Entry, error) {
	route, err := plan.route()
	if err := cmp.Or(err, e.stopped()); err != nil {
		return store.Entry{}, err
	}
	head, err := e.Log.RecentHead(ctx, plan.Object) // the append checks that it is the newest
	if err == nil && isUnderWay(head) {
		head, err = e.Log.Head(ctx, plan.Object)
	}
	if err != nil {
		return store.Entry{}, err
	}
	if isUnderWay(head) {
		return store.Entry{}, fmt.Errorf("%s: %w", plan.Object, ErrBusy)
	}
	var anchor string
	if plan.AfterQuiet {
		quiet, err := e.Log.StartOf(ctx, head)
		if err != nil {
			return store.Entry{}, err
		}
		anchor = cmp.Or(quiet.Anchor, quiet.Previous)
	}
	return e.appendWith(ctx, head, plan.Inputs, store.Event{
		Anchor:   anchor,
		Reuses:   plan.Reuses,
		Object:   plan.Object,
		Route:    route,
		Stage:    store.Start,
		Next:     route[0],
		Outcome:  store.Succeeded,
		Revision: plan.Revision,
		Reason:   plan.Reason,
		Message:  plan.Message,
		Target:   plan.Target,
		Requests: plan.Requests,
		Gap:      plan.Gap,
	})
}

func isUnderWay(head store.Entry) bool { return head.Sequence != 0 && !head.Ended() }

// Conclude records the outcome of the stage that head waits for, in place of a worker. A nil cause
// moves the run on. A cause that wraps [stages.ErrSuperseded] ends the run as superseded, and any
// other cause fails it. Conclude returns [bus.ErrConflict] if head is no longer the newest event.
//
// Never conclude a run that waits for apply: the worker's writes to the cluster would go unrecorded.
func (e *Engine) Conclude(ctx context.Context, head store.Entry, summary string, cause error) (store.Entry, error) {
	if !isUnderWay(head) {
		return store.Entry{}, fmt.Errorf("%s has no run to conclude", head.Object)
	}
	event := outcome(head, stages.Result{Summary: summary}, cause)
	event.Took = time.Since(head.Time)
	return e.append(ctx, head, event)
}

// ConcludeThrough records in one event that the run has passed every stage from head's next stage
// through last, and adds outputs to its payloads. Head's next stage must have no worker.
func (e *Engine) ConcludeThrough(ctx context.Context, head store.Entry, last stages.Name, outputs *stages.Payloads, summary string, requests ...store.Request) (store.Entry, error) {
	passed := head
	passed.Next = string(last)
	event := outcome(passed, stages.Result{Summary: summary}, nil)
	event.Took = time.Since(head.Time)
	event.Requests = requests
	all := stages.NewPayloads(outputs.Content, head.Payloads)
	maps.Copy(all.Digests, outputs.Digests)
	return e.appendWith(ctx, head, all, event)
}

// outcome returns the event that records the result of head's next stage.
func outcome(head store.Entry, result stages.Result, cause error) store.Event {
	event := store.Event{
		Object:   head.Object,
		Run:      head.Run,
		Route:    head.Route,
		Stage:    head.Next,
		Next:     store.End,
		Revision: head.Revision,
		Payloads: head.Payloads,
	}
	if result.Revision != "" {
		event.Revision = result.Revision
	}
	switch {
	case cause == nil:
		event.Outcome = store.Succeeded
		event.Message = result.Summary
		event.Next = head.After(head.Next)
	case errors.Is(cause, stages.ErrSuperseded):
		event.Outcome = store.Superseded
		event.Message = cause.Error()
	default:
		event.Outcome = store.Failed
		event.Message = cause.Error()
		if failure, ok := errors.AsType[*stages.Failure](cause); ok {
			event.Reason = failure.Reason
		}
		if errors.Is(cause, bus.ErrFull) {
			event.Reason = stages.StoreFullReason
		}
	}
	return event
}

func (e *Engine) append(ctx context.Context, head store.Entry, event store.Event) (store.Entry, error) {
	event.Time = time.Now().UTC()
	event.Writer = e.writer
	event.Message = phrase.Clip(event.Message, maxMessage)
	entry, err := e.Log.Append(ctx, head, event)
	if err != nil {
		return store.Entry{}, err
	}
	e.lastAppended.Store(entry.Sequence)
	if e.Appended != nil {
		e.Appended(head, entry)
	}
	level := zap.DebugLevel
	if entry.Outcome == store.Failed {
		level = zap.WarnLevel
	} else if entry.Outcome == store.Superseded && entry.Stage == string(stages.Apply) { // the fence has stopped a write
		level = zap.InfoLevel
	}
	e.logger.Log(level, entry.Stage+" "+string(entry.Outcome),
		zap.Stringer("object", entry.Object), zap.String("run", entry.Run), zap.String("revision", entry.Revision),
		zap.Duration("took", entry.Took), zap.String("detail", entry.Message))
	return entry, nil
}

// ThisWriter identifies this process, with the versions that affect a render, for a later replay to compare.
func ThisWriter() store.Writer {
	var writer store.Writer
	writer.Host, _ = os.Hostname()
	if build, ok := debug.ReadBuildInfo(); ok {
		writer.Sluice = build.Main.Version
		for _, module := range build.Deps {
			if module.Path == "sigs.k8s.io/kustomize/api" {
				writer.Kustomize = module.Version
			}
		}
	}
	return writer
}
