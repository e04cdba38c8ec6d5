package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/fluxcd/pkg/apis/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice-gitops/sluice/api"
)

// fewRuns is how many runs each Kustomization has at the first measure.
const fewRuns = 5

// withLog is what Sluice took with a log of some length.
type withLog struct {
	restart, commit seconds
	peak, stored    size
}

// measureKeptRuns compares a log with itself when it is ten times as long.
func (b *bench) measureKeptRuns(ctx context.Context) error {
	var few, many withLog
	err := b.withFleet(ctx, b.size, b.startSluice, func(c *cluster, running controllers) error {
		names := appNames(b.size)
		_, err := c.createAll(ctx, names)
		for runs := 2; runs <= 10*fewRuns && err == nil; runs++ {
			many.commit, err = c.push(ctx, names, overlayFile(0), overlay(0, runs+1))
			measured := runs == fewRuns || runs == 10*fewRuns
			if err == nil && measured {
				many.restart, many.peak, err = b.restart(ctx, c, running)
				many.stored, _ = sizeOf(c.dataDir()) // a file that NATS has just replaced is no loss
			}
			if runs == fewRuns {
				few = many
			}
		}
		return err
	})
	against := fmt.Sprintf("%d runs", 10*fewRuns*b.size)
	compare(&b.table, fmt.Sprintf("a restart with %d kept runs", fewRuns*b.size), few.restart, many.restart, against)
	compare(&b.table, "its peak memory", few.peak, many.peak, against)
	compare(&b.table, "a commit that changes one overlay", few.commit, many.commit, against)
	b.note(fmt.Sprintf("stored for each of %d such commits", 9*fewRuns), ((many.stored - few.stored) / (9 * fewRuns)).String())
	return err
}

// restart times a new process until it has handled a request to reconcile, which was made while none ran.
func (b *bench) restart(ctx context.Context, c *cluster, running controllers) (seconds, size, error) {
	time.Sleep(settling)
	running.stop()
	asked := &api.Kustomization{ObjectMeta: metav1.ObjectMeta{Namespace: home, Name: appName(b.size - 1)}}
	if err := c.request(ctx, asked); err != nil {
		return 0, 0, err
	}
	began := time.Now()
	started, err := b.startSluice(ctx, c)
	copy(running, started)
	if err != nil {
		return 0, 0, err
	}
	request := asked.Annotations[meta.ReconcileRequestAnnotation]
	err = c.Await(ctx, asked, func() bool { return asked.Status.LastHandledReconcileAt == request })
	took := seconds(time.Since(began))
	time.Sleep(settling)
	peak, peakErr := running.peakMemory()
	return took, peak, errors.Join(err, peakErr)
}
