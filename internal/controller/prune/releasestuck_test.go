package prune_test

import (
	"testing"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/stretchr/testify/require"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/internal/controller/prune"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
)

func TestAPruneWithAReleaseThatWasStuckBefore(t *testing.T) {
	ways := map[string]func(*cluster, *chart){
		"suspended":   func(_ *cluster, q *chart) { q.Spec.Suspend = true },
		"failing":     func(c *cluster, q *chart) { q.mark(prune.Stuck, metav1.ConditionFalse, c.now.Add(-time.Hour)) },
		"rolled back": func(_ *cluster, q *chart) { q.Status.Rollback = &api.Rollback{} },
	}
	editing := func(file string) func(*chart) {
		return func(q *chart) {
			q.Spec.Chart = &helmv2.HelmChartTemplate{Spec: helmv2.HelmChartTemplateSpec{Chart: "chart"}}
			q.unrendered.ChartEdits = []filetree.Change{{Path: file}}
		}
	}
	for name, test := range map[string]struct {
		// prepare changes a release that has unrendered inputs, and another namespace than the object.
		prepare func(*chart)
		waits   bool
	}{
		"nothing links it to the object":        {prepare: func(*chart) {}},
		"the object is in its namespace":        {prepare: func(q *chart) { q.Spec.TargetNamespace = "" }, waits: true},
		"its values name the object":            {prepare: func(q *chart) { q.Spec.Values = &apiextensionsv1.JSON{Raw: []byte(`{"maps":["a4"]}`)} }, waits: true},
		"an edit to its chart names the object": {prepare: editing("chart/a4.yaml"), waits: true},
		"an edit names another object":          {prepare: editing("chart/other.yaml")},
		"it has rendered all its inputs": {prepare: func(q *chart) {
			q.Spec.TargetNamespace = ""
			q.unrendered.Changed = false
		}},
		"it comes from another source": {prepare: func(q *chart) {
			q.Spec.TargetNamespace = ""
			q.Labels = nil
		}},
		"it takes no object over": {prepare: func(q *chart) {
			q.Spec.TargetNamespace = ""
			q.Spec.Upgrade = &helmv2.Upgrade{DisableTakeOwnership: true}
		}},
	} {
		for way, stop := range ways {
			t.Run(name+"/"+way, func(t *testing.T) {
				c, _, q := withReleases(t)
				q.Spec.TargetNamespace = "other"
				q.unrendered.Changed = true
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

func TestAnObjectThatIsNamedAfterAStuckReleaseStays(t *testing.T) {
	c, _, _ := withReleases(t)
	c.commit(func(r revision) { r.add("a", "shop-reader") })
	c.settle()
	q := c.install("shop", "")
	q.Labels = nil
	q.Spec.Chart = &helmv2.HelmChartTemplate{Spec: helmv2.HelmChartTemplateSpec{Chart: "chart"}}
	q.Spec.TargetNamespace = "other"
	q.Spec.Suspend = true
	q.unrendered.Changed = true
	c.commit(func(r revision) { r.remove("shop-reader") })
	require.True(t, c.settle())
	require.Equal(t, api.DeletionUndecided, c.states()["shop-reader"])
}
