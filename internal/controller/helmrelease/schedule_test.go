package helmrelease

import (
	"testing"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice-gitops/sluice/internal/controller/decision"
	"github.com/sluice-gitops/sluice/stages/kit/helmspec"
	"github.com/sluice-gitops/sluice/store"
)

func TestNextRun(t *testing.T) {
	now := time.Now()
	release := &helmv2.HelmRelease{Spec: helmv2.HelmReleaseSpec{Interval: metav1.Duration{Duration: 10 * time.Minute}}}
	for name, test := range map[string]struct {
		outcome store.Outcome
		next    helmspec.ReleaseNext
		retries int
		want    decision.Followup
	}{
		"waits for the interval when in sync":     {store.Succeeded, helmspec.NextAtInterval, 0, decision.Followup{After: 10 * time.Minute}},
		"does not hurry after failed health":      {store.Failed, helmspec.NextAtInterval, 0, decision.Followup{After: 10 * time.Minute}},
		"backs off after a failure":               {store.Failed, helmspec.NextRetry, 3, decision.Followup{After: 6 * time.Second}},
		"backs off after a failed render":         {store.Failed, "", 2, decision.Followup{After: 3 * time.Second}},
		"never backs off beyond the interval":     {store.Failed, helmspec.NextRetry, 100, decision.Followup{After: 10 * time.Minute}},
		"stays stalled":                           {store.Failed, helmspec.NextNever, 0, decision.Followup{}},
		"renders again at once for a new release": {store.Succeeded, helmspec.NextRender, 0, decision.Followup{Trigger: decision.ReleaseChanged}},
		"backs off if that keeps happening":       {store.Succeeded, helmspec.NextRender, 2, decision.Followup{After: 3 * time.Second}},
		"resumes a superseded run":                {store.Superseded, "", 0, decision.Followup{Trigger: decision.Resumed}},
	} {
		t.Run(name, func(t *testing.T) {
			last := result{event: store.Event{Outcome: test.outcome, Time: now}, retries: test.retries, inSync: test.next == helmspec.NextAtInterval}
			if test.next != "" {
				last.released = &helmspec.Released{Next: test.next}
			}
			require.Equal(t, test.want, nextRun(release, last, now))
		})
	}
}
