package main

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/time/rate"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/test/kit/natscluster"
)

const (
	// loadRate is the runs a second of 200,000 Kustomizations at an interval of 10 minutes.
	loadRate = 330
	// loadRuns is how many runs of each kind are measured.
	loadRuns = 6 * loadRate
)

// loadKinds returns the requests of two kinds of run, as counted in those of the part bus.
func loadKinds() (atInterval, first runKind) {
	atInterval = runKind{name: "a run at the interval", work: stages.Work{Apply: true}, payloadReads: 11, renderReads: 2}
	first = runKind{name: "a first run", work: stages.Work{Render: true, Apply: true}, payloadReads: 8, renderReads: 2, isNew: true, indexRows: 11}
	return atInterval, first
}

// measureLoad sends three nodes the requests of runs, at a rate that an API server on the same machine could not keep
// up with. The second size shows whether a run costs more in a log of many objects.
func (b *bench) measureLoad(ctx context.Context) error {
	atInterval, first := loadKinds()
	for _, objects := range []int{10 * b.size, 100 * b.size} {
		err := b.withThreeNodes(ctx, func(nodes *natscluster.Cluster) error {
			return withSimulation(ctx, nodes.URL(), objects, func(s *simulation) error {
				if err := s.run(ctx, atInterval, objects, rate.Inf); err != nil {
					return err
				}
				if err := b.measureKind(ctx, nodes, s, atInterval); err != nil {
					return err
				}
				return b.measureKind(ctx, nodes, s, first)
			})
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (b *bench) measureKind(ctx context.Context, nodes *natscluster.Cluster, s *simulation, kind runKind) error {
	before, err := cpuOfEach(nodes)
	if err != nil {
		return err
	}
	began := time.Now()
	if err := s.run(ctx, kind, loadRuns, loadRate); err != nil {
		return err
	}
	reached := loadRuns / time.Since(began).Seconds()
	cost, err := busiestSince(nodes, before, loadRuns)
	b.note(fmt.Sprintf("%s, simulated %.0f times a second among %d objects, costs the busiest of three nodes", kind.name, reached, s.objects), cost)
	return err
}
