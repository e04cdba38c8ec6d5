package prune_test

import (
	"testing"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/internal/controller/prune"
)

func TestAPruneWithAReleaseThatWasStuckBefore(t *testing.T) {
	ways := map[string]func(*cluster, *chart){
		"suspended":   func(_ *cluster, q *chart) { q.Spec.Suspend = true },
		"failing":     func(c *cluster, q *chart) { q.mark(prune.Stuck, metav1.ConditionFalse, c.now.Add(-time.Hour)) },
		"rolled back": func(_ *cluster, q *chart) { q.Status.Rollback = &api.Rollback{} },
	}
	for name, test := range map[string]struct {
		// prepare changes a release that has unrendered inputs, and another namespace than the object.
		prepare func(*chart)
		waits   bool
	}{
		"it has inputs that it has not rendered": {prepare: func(*chart) {}, waits: true},
		"it has rendered all its inputs":         {prepare: func(q *chart) { q.unrendered = false }},
		"it comes from another source":           {prepare: func(q *chart) { q.Labels = nil }},
		"only its chart comes from this source": {waits: true, prepare: func(q *chart) {
			q.Labels = nil
			q.Spec.Chart = &helmv2.HelmChartTemplate{Spec: helmv2.HelmChartTemplateSpec{Chart: "chart"}}
		}},
		"it takes no object over": {prepare: func(q *chart) { q.Spec.Upgrade = &helmv2.Upgrade{DisableTakeOwnership: true} }},
	} {
		for way, stop := range ways {
			t.Run(name+"/"+way, func(t *testing.T) {
				c, _, q := withReleases(t)
				q.Spec.TargetNamespace = "other"
				q.unrendered = true
				stop(c, q)
				test.prepare(q)
				c.commit(func(r revision) { r.remove("a4") })
				require.True(t, c.settle())
				require.Equal(t, test.waits, c.states()["a4"] == api.DeletionUndecided)
				require.Equal(t, test.waits, len(c.deleted) == 0)
			})
		}
	}
}
