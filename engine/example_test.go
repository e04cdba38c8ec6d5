package engine_test

import (
	"context"
	"fmt"
	"log"
	"sync"

	"go.uber.org/zap"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/engine"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
	"github.com/sluice-gitops/sluice/store"
)

// Count is the new stage's name. A built-in stage declares its name in stages/table.go.
const Count stages.Name = "count"

// CountSlot has the new stage's output. A built-in stage declares its slots in stages/slots.go.
const CountSlot stages.Slot[int] = "count"

// CountStage counts a run's objects.
type CountStage struct{}

// Run implements [stages.Stage].
func (CountStage) Run(ctx context.Context, job *stages.Job) (stages.Result, error) {
	objects, err := stages.ObjectsSlot.Get(ctx, job.Payloads)
	if err != nil {
		return stages.Result{}, err // the engine retries a plain error
	}
	if len(objects) == 0 {
		// A Failure ends the run at once.
		return stages.Result{}, stages.Fail("NoObjects", fmt.Errorf("%s has no objects", job.Name))
	}
	result := stages.Result{Summary: fmt.Sprintf("%s has %d objects", job.Name, len(objects))}
	return result, CountSlot.Put(ctx, job.Payloads, len(objects))
}

// This example adds a stage, runs it on an embedded NATS server, and prints the run's events.
func Example_addAStage() {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()

	// The engine needs a bus, and a key to seal payloads with.
	b, err := bus.InMemory(ctx)
	exitOn(err)
	defer b.Close()
	key, err := store.RandomKey()
	exitOn(err)
	e, err := engine.New(ctx, b, key, zap.NewNop())
	exitOn(err)

	// Each stage has a worker. A function can be a stage too.
	report := stages.Func(func(ctx context.Context, job *stages.Job) (stages.Result, error) {
		count, err := CountSlot.Get(ctx, job.Payloads)
		return stages.Result{Summary: fmt.Sprint("the count is ", count)}, err
	})
	workers := []engine.Worker{{Name: Count, Stage: CountStage{}}, {Name: "report", Stage: report}}
	var working sync.WaitGroup
	working.Go(func() { exitOn(e.Work(ctx, workers...)) })

	// Follow the object's events from before the run starts.
	object := bus.Key{Cluster: store.LocalCluster, Kind: "Kustomization", Namespace: "team", Name: "apps"}
	ended := make(chan struct{})
	stop, err := e.Log.Follow(ctx, object, func(event store.Entry, err error) {
		exitOn(err)
		fmt.Printf("%s %s, next %s: %s\n", event.Stage, event.Outcome, event.Next, event.Message)
		if event.Ended() {
			close(ended)
		}
	})
	exitOn(err)
	defer stop()

	// A run is a route and its inputs. Controllers get the route from stages.Route.
	plan := engine.Plan{Object: object, Route: []stages.Name{Count, "report"}, Message: "requested", Inputs: e.NewPayloads()}
	objects := kubeobj.Objects{{Object: map[string]any{"kind": "Deployment"}}, {Object: map[string]any{"kind": "Service"}}}
	exitOn(stages.ObjectsSlot.Put(ctx, plan.Inputs, objects))
	_, err = e.Start(ctx, plan)
	exitOn(err)

	<-ended
	cancel()
	working.Wait()

	// Output:
	// start succeeded, next count: requested
	// count succeeded, next report: apps has 2 objects
	// report succeeded, next end: the count is 2
}

func exitOn(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
