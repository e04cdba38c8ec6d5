package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"strings"
	"sync"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/engine"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/store"
)

const (
	// simultaneousRuns is how many simulated runs are under way at most.
	simultaneousRuns = 128
	// namedPayloads is how many payloads every event names. They give it the size of a real one.
	namedPayloads = 14
)

// runKind is what a simulated run asks of NATS, apart from the engine's own requests.
type runKind struct {
	name string
	work stages.Work
	// renderReads counts the reads of the event of the object's last render.
	payloadReads, renderReads, indexRows int
	// isNew has each stage store payloads that the store lacks.
	isNew bool
}

// simulation runs the real engine with no cluster. It plays the controller, the stages and the index.
type simulation struct {
	*engine.Engine
	index   *bus.Index
	objects int
	// next is the object whose turn it is.
	next     int
	payloads map[string]string
	// news has a channel for each object that has a run, with the events that call for the controller.
	news sync.Map
}

func withSimulation(ctx context.Context, url string, objects int, use func(*simulation) error) error {
	conn, err := bus.Connect(ctx, url, bus.Waiting())
	if err != nil {
		return err
	}
	defer conn.Close()
	s := &simulation{objects: objects, payloads: map[string]string{}}
	if err := s.open(ctx, conn); err != nil {
		return err
	}
	stop, err := s.Log.Follow(ctx, bus.Key{}, s.notify)
	if err != nil {
		return err
	}
	defer stop()
	var workers []engine.Worker
	for _, name := range stages.Route(stages.Work{Render: true, Apply: true}) {
		if name != stages.Gate {
			workers = append(workers, engine.Worker{Name: name, Stage: simulatedStage(name), Concurrency: 16, Pure: stages.Describe(name).Access == stages.NoAccess})
		}
	}
	working, stopWorking := context.WithCancel(ctx)
	var running errgroup.Group
	running.Go(func() error { return s.Work(working, workers...) })
	err = use(s)
	stopWorking()
	return errors.Join(err, running.Wait())
}

func (s *simulation) open(ctx context.Context, conn *bus.Bus) error {
	key, err := store.RandomKey()
	if err == nil {
		s.Engine, err = engine.New(ctx, conn, key, zap.NewNop())
	}
	if err == nil {
		s.index, err = conn.Index(ctx)
	}
	for i := 0; i < namedPayloads && err == nil; i++ {
		s.payloads[simulatedSlot(i)], err = s.Content.Put(ctx, []byte(noise()))
	}
	return err
}

func simulatedSlot(i int) string { return fmt.Sprint("slot-", i) }

// noise returns about a kilobyte that does not compress well.
func noise() string {
	var text strings.Builder
	for range 40 {
		text.WriteString(rand.Text())
	}
	return text.String()
}

// newInputSlot marks a run whose stages store new payloads.
const newInputSlot = stages.Slot[string]("new")

// simulatedStage stores as many payloads as the stage of that name does for a small Kustomization.
type simulatedStage stages.Name

// Run implements [stages.Stage].
func (s simulatedStage) Run(ctx context.Context, job *stages.Job) (result stages.Result, err error) {
	if !newInputSlot.IsSet(job.Payloads) {
		return result, stages.AppliedSlot.Put(ctx, job.Payloads, stages.Applied{})
	}
	outputs := 2
	if stages.Describe(stages.Name(s)).Access != stages.NoAccess {
		outputs = 1
	}
	for i := 0; i < outputs && err == nil; i++ {
		err = stages.Slot[string](fmt.Sprint(s, i)).Put(ctx, job.Payloads, noise())
	}
	return result, err
}

func (s *simulation) notify(entry store.Entry, _ error) {
	waiting, _ := s.news.Load(entry.Object)
	news, isWaiting := waiting.(chan store.Entry)
	callsForController := entry.Next == string(stages.Gate) || entry.Ended()
	if isWaiting && callsForController {
		news <- entry
	}
}

// run makes so many runs, for the objects in turn.
func (s *simulation) run(ctx context.Context, kind runKind, runs int, perSecond rate.Limit) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(min(simultaneousRuns, s.objects/2))
	pace := rate.NewLimiter(perSecond, simultaneousRuns/8)
	for i := 0; i < runs && pace.Wait(ctx) == nil; i++ {
		object := bus.Key{Cluster: fmt.Sprint("fleets/cluster-", s.next/20), Kind: "Kustomization", Namespace: "fleets", Name: appName(s.next)}
		s.next = (s.next + 1) % s.objects
		group.Go(func() error { return s.runOnce(ctx, kind, object) })
	}
	return group.Wait()
}

func (s *simulation) runOnce(ctx context.Context, kind runKind, object bus.Key) error {
	news := make(chan store.Entry, 2)
	s.news.Store(object, news)
	defer s.news.Delete(object)
	inputs := s.NewPayloads()
	maps.Copy(inputs.Digests, s.payloads)
	err := errors.Join(s.observe(ctx, kind, object), stages.OwnerSlot.Put(ctx, inputs, stages.Owner{}))
	if err == nil && kind.isNew {
		err = errors.Join(newInputSlot.Put(ctx, inputs, noise()), stages.Slot[string]("new spec").Put(ctx, inputs, noise()))
	}
	if err == nil {
		_, err = s.Start(ctx, engine.Plan{Object: object, Route: stages.Route(kind.work), Inputs: inputs, AfterQuiet: !kind.isNew})
	}
	for err == nil {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case entry := <-news:
			if entry.Ended() {
				return s.indexRun(ctx, kind, entry)
			}
			err = s.admit(ctx, entry)
		}
	}
	return err
}

// observe makes the controller's reads.
func (s *simulation) observe(ctx context.Context, kind runKind, object bus.Key) error {
	head, err := s.Log.RecentHead(ctx, object)
	if err == nil && head.Sequence != 0 {
		_, err = s.Log.RunOf(ctx, head)
	}
	repairs := object
	repairs.Kind += store.RepairSuffix
	if err == nil {
		_, err = s.Log.RecentHead(ctx, repairs)
	}
	for i := 0; i < kind.renderReads && err == nil; i++ {
		_, err = s.Log.LastCallFor(ctx, object, string(stages.Gate))
	}
	for i := 0; i < kind.payloadReads && err == nil; i++ {
		_, err = s.Content.Get(ctx, s.payloads[simulatedSlot(i)])
	}
	return err
}

func (s *simulation) admit(ctx context.Context, atGate store.Entry) error {
	outputs := s.NewPayloads()
	if err := stages.ClearanceSlot.Put(ctx, outputs, stages.Clearance{}); err != nil {
		return err
	}
	_, err := s.ConcludeThrough(ctx, atGate, stages.Gate, outputs, "")
	return err
}

func (s *simulation) indexRun(ctx context.Context, kind runKind, last store.Entry) (err error) {
	if last.Outcome != store.Succeeded {
		return fmt.Errorf("%s has failed: %s", last.Object, last.Message)
	}
	const rowSize = 400
	for i := 0; i < kind.indexRows && err == nil; i++ {
		_, err = s.index.Append(ctx, fmt.Sprint("object.", i, ".", last.Run), 0, []byte(noise()[:rowSize]), false)
	}
	return err
}
