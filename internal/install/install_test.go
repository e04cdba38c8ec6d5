package install_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/internal/install"
	"github.com/sluice-gitops/sluice/test/kit/controlplane"
	"github.com/sluice-gitops/sluice/test/kit/suite"
)

const kustomization = `
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: apps, namespace: default}
spec:
  interval: 1h
  prune: true
  sourceRef: {kind: GitRepository, name: repo}
  strictPatches: true
  patches:
  - {patch: missing}
  - {patch: "null", target: null}
  - {patch: empty, target: {}, recursive: true, optional: true, after: namespace}
`

func TestInstall(t *testing.T) {
	suite.NeedsPrograms(t)
	plane, err := controlplane.Start(t.TempDir())
	must(t, err)
	t.Cleanup(func() { must(t, plane.Stop()) })
	ctx, cluster := t.Context(), plane.Client
	put := func(t *testing.T) {
		t.Helper()
		_, err := install.CRDs(ctx, cluster, false)
		must(t, err)
		must(t, install.Check(ctx, cluster, false, true))
	}
	wantAdvice := func(t *testing.T, cause string) {
		t.Helper()
		if err := install.Check(ctx, cluster, false, true); err == nil || !strings.HasSuffix(err.Error(), cause+": run 'sluice install'") {
			t.Fatalf("Check = %v", err)
		}
	}

	wantAdvice(t, "no CRD buckets.source.toolkit.fluxcd.io")
	put(t)
	created := &unstructured.Unstructured{}
	must(t, yaml.Unmarshal([]byte(kustomization), created))
	must(t, cluster.Create(ctx, created))
	crd := &unstructured.Unstructured{}
	crd.SetAPIVersion("apiextensions.k8s.io/v1")
	crd.SetKind("CustomResourceDefinition")
	must(t, cluster.Get(ctx, client.ObjectKey{Name: "kustomizations.kustomize.toolkit.fluxcd.io"}, crd))

	t.Run("keeps Sluice's fields, and a missing target missing", func(t *testing.T) {
		var stored api.Kustomization
		must(t, cluster.Get(ctx, client.ObjectKeyFromObject(created), &stored))
		patches := stored.Spec.Patches
		if patches[0].Target != nil || patches[1].Target != nil || patches[2].Target == nil {
			t.Errorf("targets = %v, %v, %v; want only the last", patches[0].Target, patches[1].Target, patches[2].Target)
		}
		if !stored.Spec.StrictPatches || !patches[2].Recursive || !patches[2].Optional || patches[2].After != api.AfterNamespace {
			t.Errorf("spec = %+v", stored.Spec)
		}
	})

	t.Run("changes nothing the second time", func(t *testing.T) {
		before := crd.GetResourceVersion()
		put(t)
		must(t, cluster.Get(ctx, client.ObjectKeyFromObject(crd), crd))
		if crd.GetResourceVersion() != before {
			t.Error("the CRD was written again")
		}
	})

	t.Run("upgrades another manager's CRD, and keeps its objects", func(t *testing.T) {
		removal := `[{"op": "remove", "path": "/spec/versions/0/schema/openAPIV3Schema/properties/status/properties/admittedRun"}]`
		must(t, cluster.Patch(ctx, crd, client.RawPatch(types.JSONPatchType, []byte(removal)), client.FieldOwner("flux")))
		wantAdvice(t, "lacks the field .status.admittedRun")
		put(t)
		var stored api.Kustomization
		must(t, cluster.Get(ctx, client.ObjectKeyFromObject(created), &stored))
		if stored.UID != created.GetUID() {
			t.Error("the Kustomization was replaced")
		}
	})

	t.Run("keeps an older version that objects are stored in", func(t *testing.T) {
		older := `[{"op": "copy", "from": "/spec/versions/0", "path": "/spec/versions/-"},
			{"op": "replace", "path": "/spec/versions/1/name", "value": "v1beta2"},
			{"op": "replace", "path": "/spec/versions/0/storage", "value": false}]`
		must(t, cluster.Patch(ctx, crd, client.RawPatch(types.JSONPatchType, []byte(older)), client.FieldOwner("kustomize-controller")))
		put(t)
		must(t, cluster.Get(ctx, client.ObjectKeyFromObject(crd), crd))
		versions, _, err := unstructured.NestedSlice(crd.Object, "spec", "versions")
		must(t, err)
		var got []string
		for _, entry := range versions {
			version, _ := entry.(map[string]any)
			got = append(got, fmt.Sprint(version["name"], " served=", version["served"], " storage=", version["storage"]))
		}
		if want := []string{"v1 served=true storage=true", "v1beta2 served=true storage=false"}; !slices.Equal(got, want) {
			t.Errorf("versions = %v, want %v", got, want)
		}
		must(t, cluster.Get(ctx, client.ObjectKeyFromObject(created), &api.Kustomization{}))
	})
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
