package exclusive

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/sluice-gitops/sluice/internal/controller"
)

func TestRivalOf(t *testing.T) {
	const kustomize = "kustomize-controller-leader-election"
	var all controller.Scope
	shardA := controller.Scope{Selector: labels.SelectorFromSet(labels.Set{"shard": "a"})}
	shardB := controller.Scope{Selector: labels.SelectorFromSet(labels.Set{"shard": "b"})}
	now := time.Now()
	for name, test := range map[string]struct {
		lease, holder string
		age           time.Duration
		scope         controller.Scope
		rival         bool
	}{
		"kustomize-controller":             {kustomize, "pod", 0, all, true},
		"a released Lease":                 {kustomize, "", 0, all, false},
		"an expired Lease":                 {kustomize, "pod", time.Minute, all, false},
		"source-controller":                {"source-controller-leader-election", "pod", 0, all, true},
		"with --flux-sources":              {"source-controller-leader-election", "pod", 0, controller.Scope{FluxSources: true}, false},
		"helm-controller":                  {"helm-controller-leader-election", "pod", 0, all, false},
		"with --helm":                      {"helm-controller-leader-election", "pod", 0, controller.Scope{Helm: true}, true},
		"notification-controller":          {"notification-controller-leader-election", "pod", 0, all, false},
		"a shard of Flux":                  {leaseName(kustomize, shardA), "pod", 0, all, true},
		"all of Flux, beside a shard":      {kustomize, "pod", 0, shardA, true},
		"the same shard":                   {leaseName(kustomize, shardA), "pod", 0, shardA, true},
		"another shard":                    {leaseName(kustomize, shardB), "pod", 0, shardA, false},
		"another store":                    {storeLease, "theirs", 0, all, true},
		"this store, before a restart":     {storeLease, "ours", 0, all, false},
		"another store, for another shard": {leaseName(storeLease, shardB), "theirs", 0, shardA, false},
	} {
		lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: test.lease}, Spec: coordinationv1.LeaseSpec{
			HolderIdentity: &test.holder, LeaseDurationSeconds: new(int32(35)), RenewTime: &metav1.MicroTime{Time: now.Add(-test.age)},
		}}
		require.Equal(t, test.rival, rivalOf(lease, test.scope, "ours", now) != "", name)
	}
}
