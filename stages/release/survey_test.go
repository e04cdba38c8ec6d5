package release_test

import (
	"errors"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/helmspec"
	"github.com/sluice-gitops/sluice/test/kit/chartrepo"
)

func (w *world) crd(kind, label string) string {
	return strings.NewReplacer("KIND", kind, "PLURAL", strings.ToLower(kind)+"s", "GROUP", w.namespace+".example", "LABEL", label).Replace(`
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: PLURAL.GROUP, labels: {from: LABEL}}
spec:
  group: GROUP
  names: {kind: KIND, plural: PLURAL}
  scope: Namespaced
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
`)
}

func TestCRDs(t *testing.T) {
	w := newWorld(t, appChart("1.0.0", chartrepo.Files{"templates/widget.yaml": `
{{ $api := print .Release.Namespace ".example/v1" }}
{{ if .Capabilities.APIVersions.Has (print $api "/Widget") }}
apiVersion: {{ $api }}
kind: Widget
metadata: {name: app, labels: {found: "{{ len (lookup $api "Widget" .Release.Namespace "app") | min 1 }}"}}
{{ end }}`}), "install: {crds: Skip}")
	from := func(kind string) string {
		crd := w.parse(w.crd(kind, "none"))
		if !w.exists(crd) {
			return ""
		}
		return crd.GetLabels()["from"]
	}
	found := func() string {
		widget := w.parse("{apiVersion: NAMESPACE.example/v1, kind: Widget, metadata: {name: app, namespace: NAMESPACE}}")
		require.True(t, w.exists(widget))
		return widget.GetLabels()["found"]
	}
	w.chart["crds/widget.yaml"] = w.crd("Widget", "one")
	require.Len(t, w.did(w.run(), atInterval, installed).applied.Inventory, 1)
	require.Empty(t, from("Widget"))

	w.edit("{install: null, releaseName: second}")
	o := w.did(w.run(), atInterval, removed, installed)
	require.Contains(t, o.changes(), "CustomResourceDefinition/widgets."+w.namespace+".example created")
	require.Len(t, o.applied.Inventory, 3)
	require.Equal(t, "0", found())
	require.NotContains(t, w.helm("get", "manifest", "second"), "CustomResourceDefinition")

	w.chart["crds/widget.yaml"], w.chart["crds/gadget.yaml"] = w.crd("Widget", "two"), w.crd("Gadget", "two")
	w.edit("values: {greeting: two}")
	w.did(w.run(), atInterval, upgraded)
	require.Equal(t, []string{"one", "two", "1"}, []string{from("Widget"), from("Gadget"), found()})

	delete(w.chart, "crds/gadget.yaml")
	w.edit("{values: {greeting: three}, upgrade: {crds: CreateReplace}}")
	w.did(w.run(), atInterval, upgraded)
	w.did(w.apply(w.finalization()), helmspec.NextNever, removed)
	require.Equal(t, []string{"two", "two"}, []string{from("Widget"), from("Gadget")})
}

func TestSurvey(t *testing.T) {
	w := newWorld(t, appChart("1.0.0", chartrepo.Files{
		"templates/copy.yaml": `{apiVersion: v1, kind: ConfigMap, metadata: {name: copy}, data: {{ (lookup "v1" "ConfigMap" .Release.Namespace "original").data | toJson }} }`,
	}), "{}")
	w.create("{apiVersion: v1, kind: ConfigMap, metadata: {name: original, namespace: NAMESPACE}, data: {key: one}}")

	w.trouble.Store(new(func(request *http.Request) error {
		if strings.HasSuffix(request.URL.Path, "/original") {
			return &net.OpError{Op: "dial", Err: errors.New("connection refused")}
		}
		return nil
	}))
	job := w.fetch()
	_, err := w.lookup().Run(t.Context(), job)
	require.ErrorContains(t, err, "no answer for the lookup of ConfigMap/"+w.namespace+"/original")
	require.NotErrorAs(t, err, new(*stages.Failure), "it is tried again")
	require.Empty(t, stages.AnswersSlot.Digest(job.Payloads))
	w.trouble.Store(nil)

	job = w.render()
	require.Zero(t, w.writes.Load())
	setting := read(w, job, stages.AnswersSlot).Setting
	require.Regexp(t, `^v1\.\d+\.\d+`, setting.KubeVersion)
	require.Subset(t, setting.APIVersions, []string{"v1", "apps/v1/Deployment", "helm.toolkit.fluxcd.io/v2/HelmRelease"})
	require.True(t, slices.IsSorted(setting.APIVersions))

	w.patch(w.config("original"), "data: {key: two}")
	w.did(w.apply(job), atInterval, installed)
	require.Equal(t, "one", w.config("copy").Data["key"], "what was recorded is installed")
	w.did(w.run(), atInterval)
}
