package oracle

import (
	"bytes"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/kustomize/api/provider"
	"sigs.k8s.io/kustomize/api/resmap"
	"sigs.k8s.io/yaml"

	"github.com/sluice-gitops/sluice/internal/preview"
	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
	"github.com/sluice-gitops/sluice/stages/kit/schemalock"
	"github.com/sluice-gitops/sluice/test/kit/rendertest"
	"github.com/sluice-gitops/sluice/test/kit/suite"
	"github.com/sluice-gitops/sluice/test/kit/treegen"
)

var charts = flag.String("charts", "", "more charts to compare with helm template: globs of folders, with commas between")

const (
	kubeVersion = "1.34.3"
	extraAPI    = "example.com/v1/Cart"
)

func ownChart(t *testing.T) string {
	archive, err := txtar.ParseFile("testdata/chart.txt")
	require.NoError(t, err)
	dir := t.TempDir()
	require.NoError(t, txtar.Write(archive, dir))
	return dir
}

// Each chart is rendered with its own values, and with each file that chart-testing would try.
func TestChartsEqualHelmTemplate(t *testing.T) {
	suite.NeedsPrograms(t)
	dirs := []string{ownChart(t)}
	if *charts != "" {
		dirs = append(dirs, folders(t, "", *charts)...)
	}
	sluice := rendertest.Start(t)
	var equal, refused, objects, random int
	for _, dir := range dirs {
		files, err := filepath.Glob(filepath.Join(dir, "ci", "*values.yaml"))
		require.NoError(t, err)
		for _, file := range append(files, os.DevNull) {
			t.Run(filepath.Base(dir)+"/"+filepath.Base(file), func(t *testing.T) {
				run := renderChart(t, sluice, dir, valuesIn(t, file))
				output, err := helmTemplate(t, dir, "--values", file)
				if err == nil {
					err = passThroughKustomize(output)
				}
				if err != nil {
					require.NotEmpty(t, run.Error, "Flux refuses it: %v", err)
					t.Log(run.Error)
					refused++
					return
				}
				require.Empty(t, run.Error)
				again, err := helmTemplate(t, dir, "--values", file)
				require.NoError(t, err)
				random += requireEqualObjects(t, documentsIn(t, output), documentsIn(t, again), run.Objects)
				equal, objects = equal+1, objects+len(run.Objects)
			})
		}
	}
	t.Logf("%d charts: %d renders equal, with %d objects and %d random fields; %d refused by both", len(dirs), equal, objects, random, refused)
	require.Positive(t, objects)
}

func valuesIn(t *testing.T, file string) string {
	text, err := os.ReadFile(file)
	require.NoError(t, err)
	values, err := yaml.YAMLToJSON(text)
	require.NoError(t, err)
	return "values: " + string(values)
}

// renderChart renders the HelmRelease shop/demo, for a chart's folder. Each of spec is one more field.
func renderChart(t *testing.T, sluice *preview.Previewer, dir string, spec ...string) *provenance.Run {
	root := t.TempDir()
	require.NoError(t, treegen.Tree{"release.yaml": `apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: demo, namespace: shop}
spec:
  chartRef: {kind: OCIRepository, name: chart}
  ` + strings.Join(spec, "\n  ")}.Write(root))
	runs, err := sluice.Render(t.Context(), preview.Options{
		Root: root, Path: ".", Folders: map[string]string{"OCIRepository/shop/chart": dir},
		Offline: true, Charts: true, KubeVersion: kubeVersion, APIVersions: []string{extraAPI},
	})
	require.NoError(t, err)
	require.Empty(t, runs[0].Error)
	require.False(t, runs[1].Skipped, "%v", runs[1].Notes)
	return runs[1]
}

func helmTemplate(t *testing.T, dir string, flags ...string) ([]byte, error) {
	arguments := []string{"template", "demo", dir, "--namespace", "shop", "--include-crds", "--kube-version", kubeVersion, "--api-versions", extraAPI}
	command := exec.CommandContext(t.Context(), "helm", append(arguments, flags...)...)
	command.Env = append(os.Environ(), "HOME="+t.TempDir(), "KUBECONFIG="+os.DevNull)
	var remarks bytes.Buffer
	command.Stderr = &remarks
	output, err := command.Output()
	if _, ran := err.(*exec.ExitError); err != nil { //nolint:errorlint // Output does not wrap it
		require.True(t, ran, "cannot run helm: %v", err)
		return nil, fmt.Errorf("%w: %s", err, &remarks)
	}
	return output, nil
}

// passThroughKustomize does what Flux does to every chart, to add its labels. It refuses a key that comes twice, and Helm does not.
func passThroughKustomize(output []byte) error {
	defer schemalock.Share()()
	objects, err := resmap.NewFactory(provider.NewDefaultDepProvider().GetResourceFactory()).NewResMapFromBytes(output)
	if err == nil {
		_, err = objects.AsYaml()
	}
	return err
}

func documentsIn(t *testing.T, text []byte) (documents []map[string]any) {
	for reader := utilyaml.NewYAMLOrJSONDecoder(bytes.NewReader(text), len(text)); ; {
		var document map[string]any
		if err := reader.Decode(&document); err != nil {
			require.EqualError(t, err, "EOF")
			return documents
		}
		object := unstructured.Unstructured{Object: document}
		if object.IsList() {
			items, _ := object.ToList()
			for _, item := range items.Items {
				documents = append(documents, item.Object)
			}
		} else if document != nil {
			documents = append(documents, document)
		}
	}
}

// requireEqualObjects passes over the fields in which two runs of the peer differ, and counts them.
func requireEqualObjects(t *testing.T, want, again []map[string]any, got kubeobj.Objects) (random int) {
	require.Len(t, got, len(want))
	for i := range want {
		theirs, unstable := withoutFlux(t, want[i]), map[string]bool{}
		for _, change := range jsondoc.Diff(theirs, withoutFlux(t, again[i])) {
			unstable[change.Field] = true
		}
		for _, change := range jsondoc.Diff(theirs, withoutFlux(t, got[i].Object)) {
			require.True(t, unstable[change.Field] && change.Op == jsondoc.Replace, "%s: %+v", kubeobj.NameOf(got[i]), change)
		}
		random += len(unstable)
	}
	return random
}

// withoutFlux takes away what Flux's own post-renderer does: it adds two labels, and drops empty annotations.
func withoutFlux(t *testing.T, object map[string]any) map[string]any {
	document, err := kubeobj.DocumentOf(&unstructured.Unstructured{Object: object})
	require.NoError(t, err)
	metadata, _ := document["metadata"].(map[string]any)
	for _, field := range []string{"labels", "annotations"} {
		pairs, _ := metadata[field].(map[string]any)
		maps.DeleteFunc(pairs, func(key string, _ any) bool { return strings.HasPrefix(key, "helm.toolkit.fluxcd.io/name") })
		if len(pairs) == 0 {
			delete(metadata, field)
		}
	}
	return document
}
