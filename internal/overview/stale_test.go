package overview_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice-gitops/sluice/internal/overview"
	"github.com/sluice-gitops/sluice/internal/view"
)

func TestStaleAt(t *testing.T) {
	now := time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)
	ago := func(seconds int) time.Time { return now.Add(-time.Duration(seconds) * time.Second) }
	lease := func(holder *string, renewed time.Time) coordinationv1.Lease {
		return coordinationv1.Lease{Spec: coordinationv1.LeaseSpec{HolderIdentity: holder, RenewTime: &metav1.MicroTime{Time: renewed}}}
	}
	holder := new("serve")
	const noServe = "no sluice serve is reconciling"
	tests := map[string]struct {
		answered time.Time
		leases   []coordinationv1.Lease
		want     *view.Stale
	}{
		"no answer yet":       {},
		"no Lease":            {answered: now},
		"a Lease in use":      {answered: now, leases: []coordinationv1.Lease{lease(holder, ago(30))}},
		"one of two in use":   {answered: now, leases: []coordinationv1.Lease{lease(holder, ago(900)), lease(holder, now)}},
		"a frozen serve":      {answered: now, leases: []coordinationv1.Lease{lease(holder, ago(900)), lease(holder, ago(31))}, want: &view.Stale{Since: ago(31), Why: noServe}},
		"a released Lease":    {answered: now, leases: []coordinationv1.Lease{lease(nil, ago(1))}, want: &view.Stale{Since: ago(1), Why: noServe}},
		"a silent API server": {answered: ago(11), leases: []coordinationv1.Lease{lease(holder, ago(11))}, want: &view.Stale{Since: ago(11), Why: "the API server does not answer"}},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) { require.Equal(t, test.want, overview.StaleAt(now, test.answered, test.leases)) })
	}
}
