package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/engine"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
	"github.com/sluice-gitops/sluice/store"
	"github.com/sluice-gitops/sluice/test/kit/program"
)

// The work of [bench.compareWorkers].
const (
	builds          = 60
	objectsPerBuild = 200
)

func (b *bench) compareWorkers(ctx context.Context) error {
	var took [2]seconds
	for i := range took {
		if err := b.withNATS(ctx, func(n *natsServer) (err error) {
			took[i], err = b.timeBuilds(ctx, n, i+1)
			return err
		}); err != nil {
			return err
		}
	}
	compare(&b.table, fmt.Sprintf("%d builds that share nothing, on two workers", builds), took[1], took[0], "one worker")
	return nil
}

// timeBuilds pins each worker to a core. NATS and this program are left to find room beside them.
func (b *bench) timeBuilds(ctx context.Context, n *natsServer, workers int) (seconds, error) {
	var running controllers
	defer func() { running.stop() }()
	for core := range workers {
		serve := []string{"--cpu-list", strconv.Itoa(core), b.sluice, "serve", "--stages", "build,patch,namespace,postbuild"}
		server, err := program.Program{Binary: "taskset"}.Start(ctx, append(serve, n.flags()...)...)
		running = append(running, server)
		if err == nil {
			_, err = server.AwaitLine("serving")
		}
		if err != nil {
			return 0, err
		}
	}
	key, err := store.ReadKey(n.keyFile)
	if err != nil {
		return 0, err
	}
	events, err := bus.Connect(ctx, n.url)
	if err != nil {
		return 0, err
	}
	defer events.Close()
	runs, err := engine.New(ctx, events, key, zap.NewNop())
	plans := make([]engine.Plan, builds)
	for i := 0; i < builds && err == nil; i++ {
		plans[i], err = planBuild(ctx, runs, appName(i))
	}
	if err != nil {
		return 0, err
	}
	return timeRuns(ctx, runs, plans)
}

// planBuild stores a tree that has no file and no object in common with that of another name.
func planBuild(ctx context.Context, runs *engine.Engine, name string) (engine.Plan, error) {
	plan := engine.Plan{
		Object: bus.Key{Cluster: store.LocalCluster, Kind: "Kustomization", Namespace: home, Name: name},
		Route:  stages.Route(stages.Work{Render: true})[1:], Inputs: runs.NewPayloads(),
	}
	var tree filetree.Tree
	files := large(objectsPerBuild)
	for _, path := range slices.Sorted(maps.Keys(files)) {
		content := strings.ReplaceAll(files[path], "app-", name+"-")
		digest, err := plan.Inputs.Content.Put(ctx, []byte(content))
		if err != nil {
			return plan, err
		}
		tree.Files = append(tree.Files, filetree.File{Path: strings.ReplaceAll(path, "app-", name+"-"), Digest: digest, Size: int64(len(content))})
	}
	return plan, errors.Join(stages.TreeSlot.Put(ctx, plan.Inputs, tree), stages.SpecSlot.Put(ctx, plan.Inputs, stages.Spec{}))
}

func timeRuns(ctx context.Context, runs *engine.Engine, plans []engine.Plan) (seconds, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	ended := make(chan error, len(plans))
	stop, err := runs.Log.Follow(ctx, bus.Key{}, func(entry store.Entry, err error) {
		if err == nil && entry.Outcome != store.Succeeded {
			err = fmt.Errorf("%s: %s", entry.Object, entry.Message)
		}
		if err != nil || entry.Ended() {
			ended <- err
		}
	})
	if err != nil {
		return 0, err
	}
	defer stop()
	began := time.Now()
	for i := 0; i < len(plans) && err == nil; i++ {
		_, err = runs.Start(ctx, plans[i])
	}
	for i := 0; i < len(plans) && err == nil; i++ {
		select {
		case err = <-ended:
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	return seconds(time.Since(began)), err
}
