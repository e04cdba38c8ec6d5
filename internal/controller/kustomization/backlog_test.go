package kustomization

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/decision"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/store"
)

func TestWhenAWaitingRunShows(t *testing.T) {
	for name, test := range map[string]struct {
		trigger decision.Trigger
		next    stages.Name
		age     time.Duration
		backlog int
		shows   bool
	}{
		"not at first":                       {decision.SourceChanged, stages.Build, 0, 1, false},
		"after some seconds":                 {decision.SourceChanged, stages.Build, 10 * time.Second, 100, true},
		"not behind many others":             {decision.SourceChanged, stages.Build, 10 * time.Second, 2000, false},
		"after a minute behind any number":   {decision.SourceChanged, stages.Build, 61 * time.Second, 5000, true},
		"at the gate, behind any number":     {decision.SourceChanged, stages.Gate, 10 * time.Second, 2000, true},
		"at the interval, behind any number": {decision.Interval, stages.Build, 10 * time.Second, 2000, true},
	} {
		t.Run(name, func(t *testing.T) {
			c := &Controller{backlog: newBacklog()}
			for i := range test.backlog {
				c.backlog.set(client.ObjectKey{Name: strconv.Itoa(i)}, true)
			}
			k := &api.Kustomization{}
			controller.ConditionsOf(k).MarkReady("Succeeded", "")
			start := store.Event{Run: "1-run", Stage: store.Start, Reason: string(test.trigger), Next: string(test.next), Time: time.Now().Add(-test.age)}
			c.markProgress(k, &controller.Run{Events: store.Run{{Event: start, Sequence: 1}}})
			require.Equal(t, test.shows, !controller.IsReady(k))
		})
	}
}

func TestTheLastRunOfABacklogStaysQuiet(t *testing.T) {
	b := newBacklog()
	name := func(i int) client.ObjectKey { return client.ObjectKey{Name: strconv.Itoa(i)} }
	const last = 500
	for i := range last + 1 {
		b.set(name(i), true)
	}
	for i := range last {
		b.set(name(i), false)
	}
	require.Equal(t, 30*time.Second, b.quiet(name(last)))
	b.set(name(last), false)
	require.Equal(t, quietFor, b.quiet(name(last)))
}
