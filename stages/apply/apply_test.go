package apply_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	ssautil "github.com/fluxcd/pkg/ssa/utils"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/apply"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
	"github.com/sluice-gitops/sluice/stages/kit/target"
	"github.com/sluice-gitops/sluice/test/kit/controlplane"
)

// TestApply covers what only the stage's own inputs and outputs show. What a
// user sees of it is in test/e2e.
func TestApply(t *testing.T) {
	plane := startPlane(t)
	targets, err := target.NewResolver(plane.Config, target.Options{})
	must(t, err)
	stage := &apply.Stage{Targets: targets, Namespace: "flux-system"}

	for name, overtake := range map[string]func(context.Context, *api.Kustomization) error{
		"another run is admitted": func(ctx context.Context, owner *api.Kustomization) error {
			owner.Status.AdmittedRun = "2-newer"
			return plane.Client.Status().Update(ctx, owner)
		},
		"the spec has changed": func(ctx context.Context, owner *api.Kustomization) error {
			owner.Spec.Prune = true
			return plane.Client.Update(ctx, owner)
		},
		"the Kustomization is suspended": func(ctx context.Context, owner *api.Kustomization) error {
			owner.Spec.Suspend = true
			return plane.Client.Update(ctx, owner)
		},
		"the Kustomization is gone": func(ctx context.Context, owner *api.Kustomization) error {
			return plane.Client.Delete(ctx, owner)
		},
	} {
		t.Run("writes nothing once "+name, func(t *testing.T) {
			owner, job := admit(t, plane.Client, "{apiVersion: v1, kind: ConfigMap, metadata: {name: late, namespace: default}}")
			must(t, overtake(t.Context(), owner))
			if _, err := stage.Run(t.Context(), job); !errors.Is(err, stages.ErrSuperseded) {
				t.Errorf("Run = %v, want it superseded", err)
			}
			if err := plane.Client.Get(t.Context(), client.ObjectKey{Namespace: "default", Name: "late"}, &corev1.ConfigMap{}); !apierrors.IsNotFound(err) {
				t.Errorf("reading the object: %v, want it missing", err)
			}
		})
	}

	for name, test := range map[string]struct {
		spec   string
		fields []string
	}{
		"an invalid value":    {"{ports: [{port: 80, targetPort: 99999}]}", []string{"spec.ports[0].targetPort"}},
		"a wrong type":        {"{ports: [{port: 80, name: [x]}]}", []string{`.spec.ports[port=80,protocol="TCP"].name`}},
		"two of a wrong type": {"{type: 1, clusterIP: 2}", []string{".spec.clusterIP", ".spec.type"}},
	} {
		t.Run("names the object and the field of "+name, func(t *testing.T) {
			owner, job := admit(t, plane.Client, "{apiVersion: v1, kind: Service, metadata: {name: web, namespace: default}, spec: "+test.spec+"}")
			_, err := stage.Run(t.Context(), job)
			if _, permanent := errors.AsType[*stages.Failure](err); !permanent {
				t.Fatalf("Run = %v, want a failure", err)
			}
			applied, getErr := stages.AppliedSlot.Get(t.Context(), job.Payloads)
			must(t, getErr)
			if refused := applied.Refused; refused == nil || refused.Object != "Service/default/web" || !slices.Equal(slices.Sorted(slices.Values(refused.Fields)), test.fields) {
				t.Errorf("Refused = %+v, want %v, from: %v", refused, test.fields, err)
			}
			if !slices.Equal(applied.Inventory, owner.Status.Inventory.Entries) {
				t.Errorf("inventory = %v, want it as it was recorded", applied.Inventory)
			}
		})
	}
	testReleases(t, plane, stage)
	testFaults(t, plane)
	testFirstApply(t, plane)
}

// The gate has cleared the deletion, as it does if the release has taken the object over since.
func testReleases(t *testing.T, plane *controlplane.ControlPlane, stage *apply.Stage) {
	for name, listed := range map[string]bool{"taken-over": true, "labelled-long-ago": false} {
		t.Run("a prune of an object that is "+name, func(t *testing.T) {
			ctx := t.Context()
			entry := kustomizev1.ResourceRef{ID: "default_" + name + "__ConfigMap", Version: "v1"}
			release := &api.HelmRelease{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name}}
			release.Spec.ChartRef = &helmv2.CrossNamespaceSourceReference{Kind: "HelmChart", Name: "app"}
			must(t, plane.Client.Create(ctx, release))
			release.Status.Inventory = &helmv2.ResourceInventory{Entries: []helmv2.ResourceRef{}}
			if listed {
				release.Status.Inventory.Entries = []helmv2.ResourceRef{helmv2.ResourceRef(entry)}
			}
			must(t, plane.Client.Status().Update(ctx, release))

			owner, job := admit(t, plane.Client, configMaps("beside-"+name))
			owner.Spec.Prune = true
			must(t, plane.Client.Update(ctx, owner))
			owner.Status.Inventory.Entries = append(owner.Status.Inventory.Entries, entry)
			must(t, plane.Client.Status().Update(ctx, owner))
			must(t, stages.OwnerSlot.Put(ctx, job.Payloads, stages.Owner{UID: owner.UID, Generation: owner.Generation}))
			must(t, stages.ClearanceSlot.Put(ctx, job.Payloads, stages.Clearance{Delete: []string{entry.ID}}))
			live := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name, Labels: map[string]string{
				"kustomize.toolkit.fluxcd.io/namespace": "default", "kustomize.toolkit.fluxcd.io/name": owner.Name,
				"helm.toolkit.fluxcd.io/namespace": "default", "helm.toolkit.fluxcd.io/name": name,
			}}}
			must(t, plane.Client.Create(ctx, live))

			_, err := stage.Run(ctx, job)
			must(t, err)
			left := &corev1.ConfigMap{}
			err = plane.Client.Get(ctx, client.ObjectKeyFromObject(live), left)
			require.Equal(t, listed, err == nil, "%v", err)
			require.NotContains(t, left.Labels, "kustomize.toolkit.fluxcd.io/name")
		})
	}
}

func configMaps(names ...string) (manifest string) {
	for _, name := range names {
		manifest += "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: " + name + ", namespace: default}}\n"
	}
	return manifest
}

// faulty fails the requests for which it returns a status other than 0.
type faulty struct {
	next   http.RoundTripper
	status func(*http.Request) int
}

// hangUp stands for a connection that ends before the status.
const hangUp = -1

func (f faulty) RoundTrip(request *http.Request) (*http.Response, error) {
	switch status := f.status(request); status {
	case 0:
		return f.next.RoundTrip(request)
	case hangUp:
		return nil, io.ErrUnexpectedEOF
	default:
		return &http.Response{StatusCode: status, Body: http.NoBody, Request: request}, nil
	}
}

func testFaults(t *testing.T, plane *controlplane.ControlPlane) {
	config := rest.CopyConfig(plane.Config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return faulty{next, func(r *http.Request) int {
			call := r.Method + " " + path.Base(r.URL.Path) + r.URL.Query().Get("dryRun")
			return map[string]int{
				"GET unread": http.StatusServiceUnavailable, "PATCH unwritten": http.StatusForbidden,
				"PATCH cut-off": hangUp, "PATCH webhook-down": http.StatusInternalServerError,
			}[call]
		}}
	})
	targets, err := target.NewResolver(config, target.Options{})
	must(t, err)
	stage := &apply.Stage{Targets: targets, Namespace: "flux-system"}

	t.Run("an object that cannot be read is not written", func(t *testing.T) {
		_, job := admit(t, plane.Client, configMaps("unread"))
		_, err := stage.Run(t.Context(), job)
		require.Error(t, err)
		require.NotErrorAs(t, err, new(*stages.Failure), "another try may pass")
		require.True(t, apierrors.IsNotFound(plane.Client.Get(t.Context(), client.ObjectKey{Namespace: "default", Name: "unread"}, &corev1.ConfigMap{})))
	})
	t.Run("only an error that another try would meet again fails the run", func(t *testing.T) {
		for manifest, lasting := range map[string]bool{
			configMaps("cut-off"): false, configMaps("webhook-down"): false, configMaps("unwritten"): true,
			"{apiVersion: v1, kind: ConfigMap, metadata: {name: mistyped, namespace: default}, data: {a: 1}}": true,
		} {
			_, job := admit(t, plane.Client, manifest)
			_, err := stage.Run(t.Context(), job)
			require.Error(t, err, manifest)
			require.Equal(t, lasting, errors.As(err, new(*stages.Failure)), "%v", err)
		}
	})
	t.Run("what was written before a refusal is recorded", func(t *testing.T) {
		_, job := admit(t, plane.Client, configMaps("first", "unwritten"))
		_, err := stage.Run(t.Context(), job)
		require.Error(t, err)
		applied, err := stages.AppliedSlot.Get(t.Context(), job.Payloads)
		must(t, err)
		require.Equal(t, []stages.ObjectAction{{Object: "ConfigMap/default/first", Action: "created"}}, applied.Actions)
	})
	t.Run("an object of an API that is down is not taken to be gone", func(t *testing.T) {
		service, err := ssautil.ReadObject(strings.NewReader(`---
{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.example.com}, spec: {
  group: example.com, version: v1, groupPriorityMinimum: 1, versionPriority: 1, service: {namespace: default, name: absent}}}`))
		must(t, err)
		must(t, plane.Client.Create(t.Context(), service))
		must(t, plane.Await(t.Context(), service, func() bool { return strings.Contains(fmt.Sprint(service.Object["status"]), "ServiceNotFound") }))
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		for err == nil && ctx.Err() == nil { // the API server offers no watch of its own routes
			reader, failure := targets.Own().Rediscover()
			must(t, failure)
			_, err = target.Find(ctx, reader, kustomizev1.ResourceRef{ID: "default_a_example.com_Widget", Version: "v1"})
		}
		require.ErrorContains(t, err, "example.com/v1")
	})
}

// admit does the controller's part: it returns a job that may apply manifest.
func admit(t *testing.T, cluster client.Client, manifest string) (*api.Kustomization, *stages.Job) {
	t.Helper()
	ctx := t.Context()
	objects, err := ssautil.ReadObjects(strings.NewReader("---\n" + manifest))
	must(t, err)
	owner := &api.Kustomization{ObjectMeta: metav1.ObjectMeta{Namespace: "default", GenerateName: "app-"}}
	owner.Spec.SourceRef = kustomizev1.CrossNamespaceSourceReference{Kind: "GitRepository", Name: "repo"}
	must(t, cluster.Create(ctx, owner))
	job := &stages.Job{Run: "1-run", Namespace: owner.Namespace, Name: owner.Name, Payloads: stages.NewPayloads(memory{}, nil)}
	owner.Status.AdmittedRun = job.Run
	owner.Status.Inventory = &kustomizev1.ResourceInventory{Entries: kubeobj.Objects(objects).Inventory()}
	must(t, cluster.Status().Update(ctx, owner))
	must(t, stages.OwnerSlot.Put(ctx, job.Payloads, stages.Owner{UID: owner.UID, Generation: owner.Generation}))
	must(t, stages.ObjectsSlot.Put(ctx, job.Payloads, objects))
	must(t, stages.VariablesSlot.Put(ctx, job.Payloads, stages.Variables{}))
	return owner, job
}

// memory is content in which each value is its own digest.
type memory struct{}

func (memory) Put(_ context.Context, value []byte) (string, error) { return string(value), nil }

func (memory) Get(_ context.Context, digest string) ([]byte, error) { return []byte(digest), nil }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
