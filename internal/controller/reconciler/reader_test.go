package reconciler

import (
	"testing"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/internal/controller"
)

func TestWhenTheCacheIsRecent(t *testing.T) {
	claimed := []string{sourcev1.SourceFinalizer}
	for name, test := range map[string]struct {
		finalizers []string
		lastSeen   string
		want       bool
	}{
		"at the version last seen":     {claimed, "100", true},
		"past that version":            {claimed, "99", true},
		"not behind an own write":      {claimed, "101", false},
		"not after a restart or error": {claimed, "", false},
		"for a new object":             {nil, "", true},
		"not if versions are opaque":   {claimed, "x", false},
	} {
		t.Run(name, func(t *testing.T) {
			cached := &api.Kustomization{ObjectMeta: metav1.ObjectMeta{ResourceVersion: "100", Finalizers: test.finalizers}}
			require.Equal(t, test.want, isRecent(cached, test.lastSeen))
		})
	}
}

func TestWhenTheCacheIsWhole(t *testing.T) {
	annotated := func(key string) metav1.ObjectMeta { return metav1.ObjectMeta{Annotations: map[string]string{key: "x"}} }
	applied := &api.Kustomization{}
	applied.Status.Inventory = &kustomizev1.ResourceInventory{}
	admitted := applied.DeepCopy()
	admitted.Status.AdmittedRun = "1-run"
	released := &api.HelmRelease{}
	released.Status.Inventory = &helmv2.ResourceInventory{}
	for name, test := range map[string]struct {
		cached controller.Object
		want   bool
	}{
		"for an applied object":             {admitted, true},
		"not without its run":               {applied, false},
		"not for a release without its run": {released, false},
		"not during a rollback":             {&api.Kustomization{ObjectMeta: annotated(api.RollbackAnnotation)}, false},
		"not with a request to reapply":     {&api.HelmRelease{ObjectMeta: annotated(api.ReapplyAnnotation)}, false},
		"not for a deleted object":          {&api.HelmRelease{ObjectMeta: metav1.ObjectMeta{DeletionTimestamp: new(metav1.Now())}}, false},
	} {
		t.Run(name, func(t *testing.T) { require.Equal(t, test.want, isWhole(test.cached)) })
	}
}
