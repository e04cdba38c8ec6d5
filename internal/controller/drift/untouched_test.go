package drift

import (
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"
	corev1 "k8s.io/client-go/applyconfigurations/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/test/kit/controlplane"
	"github.com/sluice-gitops/sluice/test/kit/suite"
)

// shedFirst answers the first request as an overloaded API server does.
type shedFirst struct {
	next http.RoundTripper
	shed *atomic.Bool
}

func (s shedFirst) RoundTrip(request *http.Request) (*http.Response, error) {
	if !s.shed.Swap(true) {
		return &http.Response{StatusCode: http.StatusTooManyRequests, Body: http.NoBody, Request: request}, nil
	}
	return s.next.RoundTrip(request)
}

func TestAWatchThatBackedOffVouchesOnlyForLaterChecks(t *testing.T) {
	suite.NeedsPrograms(t)
	plane, err := controlplane.Start(t.TempDir())
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, plane.Stop()) })
	owner := types.NamespacedName{Namespace: "default", Name: "app"}
	labelled := corev1.ConfigMap("here", "default").WithLabels(map[string]string{ownerLabel: owner.Name, ownerNamespaceLabel: owner.Namespace})
	require.NoError(t, plane.Client.Apply(t.Context(), labelled, client.FieldOwner("kustomize-controller")))
	here, gone := kustomizev1.ResourceRef{ID: "default_here__ConfigMap", Version: "v1"}, kustomizev1.ResourceRef{ID: "default_gone__ConfigMap", Version: "v1"}

	config, shed := rest.CopyConfig(plane.Config), &atomic.Bool{}
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return shedFirst{next, shed} })
	woken, applied := make(chan types.NamespacedName, 1), time.Now()
	watcher := New(t.Context(), Kustomizations, func(name types.NamespacedName) { woken <- name })
	watcher.Watch(owner, Scope{Cluster: Cluster{Config: config, Mapper: plane.Client.RESTMapper()}, Rendered: []kustomizev1.ResourceRef{here, gone}, Since: applied})
	require.Equal(t, owner, <-woken, "for the object that is gone")

	require.Empty(t, watcher.Untouched(owner, applied, applied))
	require.Equal(t, map[kustomizev1.ResourceRef]bool{here: true}, watcher.Untouched(owner, time.Now(), applied))
}
