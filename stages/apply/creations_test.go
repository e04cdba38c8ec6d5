package apply_test

import (
	"context"
	"net/http"
	"path"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/apply"
	"github.com/sluice-gitops/sluice/stages/kit/target"
	"github.com/sluice-gitops/sluice/test/kit/controlplane"
)

// firstApply is the outcome of a Kustomization's first apply.
type firstApply struct {
	// calls has the requests for each ConfigMap, in order.
	calls   map[string][]string
	actions []stages.ObjectAction
	err     error
}

// applyFirst calls beforeWrite, if that is set, ahead of each write of a ConfigMap.
func applyFirst(t *testing.T, plane *controlplane.ControlPlane, manifest string, beforeWrite func(*api.Kustomization)) firstApply {
	owner, job := admit(t, plane.Client, manifest)
	must(t, stages.ClearanceSlot.Put(t.Context(), job.Payloads, stages.Clearance{First: true}))
	done := firstApply{calls: map[string][]string{}}
	var mutex sync.Mutex
	observe := func(r *http.Request) int {
		if !strings.Contains(r.URL.Path, "/configmaps/") {
			return 0
		}
		call := r.Method
		if r.URL.Query().Has("dryRun") {
			call = "dry run"
		}
		if call == http.MethodPatch && beforeWrite != nil {
			beforeWrite(owner)
		}
		mutex.Lock()
		defer mutex.Unlock()
		name := path.Base(r.URL.Path)
		done.calls[name] = append(done.calls[name], call)
		return 0
	}
	config := rest.CopyConfig(plane.Config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return faulty{next, observe} })
	targets, err := target.NewResolver(config, target.Options{})
	must(t, err)
	_, done.err = (&apply.Stage{Targets: targets, Namespace: "flux-system"}).Run(t.Context(), job)
	applied, err := stages.AppliedSlot.Get(t.Context(), job.Payloads)
	must(t, err)
	done.actions = applied.Actions
	return done
}

func testFirstApply(t *testing.T, plane *controlplane.ControlPlane) {
	create := func(ctx context.Context, name string, annotations map[string]string) error {
		named := metav1.ObjectMeta{Namespace: "default", Name: name, Annotations: annotations}
		return plane.Client.Create(ctx, &corev1.ConfigMap{ObjectMeta: named, Data: map[string]string{"by": "another"}})
	}
	withData := func(name, metadata string) string {
		return "{apiVersion: v1, kind: ConfigMap, metadata: {name: " + name + ", namespace: default, " + metadata + "}, data: {by: run}}"
	}

	t.Run("a first apply does not read what it creates", func(t *testing.T) {
		done := applyFirst(t, plane, configMaps("new-a", "new-b"), nil)
		must(t, done.err)
		require.Equal(t, map[string][]string{"new-a": {"dry run", "PATCH"}, "new-b": {"dry run", "PATCH"}}, done.calls)
		require.Equal(t, []stages.ObjectAction{{Object: "ConfigMap/default/new-a", Action: "created"}, {Object: "ConfigMap/default/new-b", Action: "created"}}, done.actions)
	})
	t.Run("a first apply writes nothing if one object is invalid", func(t *testing.T) {
		done := applyFirst(t, plane, configMaps("a-valid", "not_valid"), nil)
		require.ErrorContains(t, done.err, "not_valid dry-run failed")
		require.NotContains(t, done.calls["a-valid"], "PATCH")
	})
	for name, test := range map[string]struct {
		live             map[string]string
		metadata, action string
	}{
		"unmarked":       {nil, "", "configured"},
		"disabled":       {map[string]string{"kustomize.toolkit.fluxcd.io/reconcile": "disabled"}, "", "skipped"},
		"if-not-present": {nil, "annotations: {kustomize.toolkit.fluxcd.io/ssa: IfNotPresent}", "skipped"},
	} {
		t.Run("a first apply finds an object that is "+name, func(t *testing.T) {
			must(t, create(t.Context(), name, test.live))
			done := applyFirst(t, plane, withData(name, test.metadata), nil)
			must(t, done.err)
			require.Equal(t, []stages.ObjectAction{{Object: "ConfigMap/default/" + name, Action: test.action}}, done.actions)
		})
	}
	t.Run("a first apply that stalls does not overwrite a newer run", func(t *testing.T) {
		done := applyFirst(t, plane, withData("overtaken", ""), func(owner *api.Kustomization) {
			owner.Status.AdmittedRun = "2-newer"
			must(t, plane.Client.Status().Update(t.Context(), owner))
			must(t, create(t.Context(), "overtaken", nil))
		})
		require.ErrorIs(t, done.err, stages.ErrSuperseded)
		var live corev1.ConfigMap
		must(t, plane.Client.Get(t.Context(), client.ObjectKey{Namespace: "default", Name: "overtaken"}, &live))
		require.Equal(t, "another", live.Data["by"])
	})
}
