package oracle

import (
	"errors"
	"log"
	"net/http"
	"net/url"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/internal/preview"
	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

// No test here is parallel: Flux resets kyaml's process-wide schema around each build.

// rendering is Sluice's answer for a checkout.
type rendering struct {
	preview.Options
	runs []*provenance.Run
}

func render(t *testing.T, sluice *preview.Previewer, options preview.Options) rendering {
	t.Helper()
	options.Offline = true
	runs, err := sluice.Render(t.Context(), options)
	require.NoError(t, err)
	return rendering{Options: options, runs: runs}
}

// tally counts what a comparison found.
type tally struct {
	// equal runs have the same objects, and refused ones fail in both.
	equal, refused, objects int
	// beyond counts runs that Flux cannot judge here: they have another source, or use an extension.
	beyond int
}

// compareAll compares every run.
func (r rendering) compareAll(t *testing.T) tally {
	t.Helper()
	return r.compare(t, r.runs)
}

// compare renders runs again with Flux's libraries. A run's spec comes from
// its parent's objects, which are themselves compared.
func (r rendering) compare(t *testing.T, runs []*provenance.Run) (count tally) {
	t.Helper()
	stayOffline(t)
	hushKustomize(t)
	known := newCluster(r.runs, r.Variables)
	artifacts := map[string]artifact{}
	for _, run := range runs {
		copies, generated := known.copies(run)
		inCheckout := run.Source == preview.Checkout || run.Source == ""
		if run.Skipped || !inCheckout && !generated || usesExtensions(run.Spec.Kustomization) {
			count.beyond++
			continue
		}
		rules := known.ignoreRules(run)
		if artifacts[rules] == "" {
			artifacts[rules] = artifact(t.TempDir())
			require.NoError(t, artifacts[rules].fill(r.Root, rules))
		}
		source := artifacts[rules]
		if generated {
			source = source.generate(t, copies)
		}
		want, err := r.askFlux(t, source, known, run)
		switch {
		case err != nil && run.Error != "":
			t.Logf("both refuse %s: %s", run.Name, run.Error)
			count.refused++
		case err != nil:
			t.Errorf("only Flux refuses %s: %v", run.Name, err)
		case run.Error != "":
			t.Errorf("only Sluice refuses %s: %s", run.Name, run.Error)
		case assert.Equal(t, asText(t, want), asText(t, run.Objects), run.Name):
			count.equal++
			count.objects += len(want)
		}
	}
	return count
}

func (r rendering) askFlux(t *testing.T, source artifact, known cluster, run *provenance.Run) (kubeobj.Objects, error) {
	t.Helper()
	if run.Spec.Plain {
		return source.plain(r.Path)
	}
	owner := &kustomizev1.Kustomization{Spec: *run.Spec.Kustomization.KustomizationSpec.DeepCopy()}
	owner.Namespace, owner.Name, _ = strings.Cut(run.Name, "/")
	for _, entry := range run.Spec.Kustomization.Patches {
		owner.Spec.Patches = append(owner.Spec.Patches, entry.Patch)
	}
	if settings := owner.Spec.PostBuild; settings != nil {
		settings.SubstituteFrom = append(settings.SubstituteFrom, kustomizev1.SubstituteReference{Kind: "ConfigMap", Name: givenVariables})
	}
	return source.reconcile(t.Context(), known, owner)
}

func usesExtensions(spec api.KustomizationSpec) bool {
	return spec.StrictPatches || slices.ContainsFunc(spec.Patches, func(entry api.Patch) bool {
		return !reflect.DeepEqual(entry, api.Patch{Patch: entry.Patch, Optional: entry.Optional})
	})
}

// stayOffline keeps kustomize from fetching a remote base, by HTTP or with git.
func stayOffline(t *testing.T) {
	t.Helper()
	t.Setenv("PATH", t.TempDir())
	transport := http.DefaultTransport.(*http.Transport)
	proxy := transport.Proxy
	transport.Proxy = func(*http.Request) (*url.URL, error) { return nil, errors.New("the oracle is offline") }
	t.Cleanup(func() { transport.Proxy = proxy })
}

// hushKustomize drops the deprecation warnings that kustomize prints by itself.
func hushKustomize(t *testing.T) {
	t.Helper()
	stderr := os.Stderr
	null, err := os.OpenFile(os.DevNull, os.O_WRONLY, 0)
	require.NoError(t, err)
	os.Stderr = null
	log.SetOutput(null)
	t.Cleanup(func() {
		os.Stderr = stderr
		log.SetOutput(stderr)
		assert.NoError(t, null.Close())
	})
}

func asText(t *testing.T, objects kubeobj.Objects) string {
	t.Helper()
	var text strings.Builder
	for _, object := range objects {
		document, err := yaml.Marshal(object.Object)
		require.NoError(t, err)
		text.WriteString("---\n" + string(document))
	}
	return text.String()
}
