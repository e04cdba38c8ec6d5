package e2e

import (
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/engine"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/test/kit/registry"
)

var digestInText = regexp.MustCompile(`hmac-sha256:[0-9a-f]{64}`)

// A slot that gains a digest which Reach does not follow would lose it to retention.
func TestReachFindsEveryDigestInRealRuns(t *testing.T) {
	team, images, dir := newTeam(t, shared, nil), registry.Start(registry.Options{}), t.TempDir()
	t.Cleanup(images.Close)
	must(t, os.WriteFile(filepath.Join(dir, "a.yaml"), []byte("layer"), 0o600))
	_, err := images.Push(t.Context(), "app:v1", dir)
	must(t, err)
	team.create(fmt.Sprintf(`{apiVersion: source.toolkit.fluxcd.io/v1, kind: OCIRepository, metadata: {name: chart, namespace: NS},
  spec: {interval: 1h, url: %q, ref: {tag: v1}, insecure: true, layerSelector: {operation: copy}}}`, images.Repository("app")))
	chart := &sourcev1.OCIRepository{ObjectMeta: team.named("chart")}
	team.await(chart, func() bool { return chart.Status.Artifact != nil })
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, team.expand(configMap("remote", "1"))) }))
	t.Cleanup(web.Close)
	team.create(fmt.Sprintf(`{apiVersion: source.toolkit.fluxcd.io/v1, kind: GitRepository, metadata: {name: base, namespace: NS},
  spec: {interval: 1h, url: %q, ref: {branch: main}, secretRef: {name: git}}}`, team.repository.URL))
	team.patch(team.source(), "spec: {include: [{repository: {name: base}, toPath: base}]}")
	team.create(kustomization("app", "wait: true", "postBuild: {substitute: {one: two}}", `patches: [{target: {kind: ConfigMap}, patch: '[{"op": "add", "path": "/data/more", "value": "x"}]'}]`))
	for _, value := range []string{"1", "2"} {
		team.push(files{"app/kustomization.yaml": "resources: [a.yaml, " + web.URL + "/remote.yaml]", "app/a.yaml": configMap("a", value)})
		team.awaitReady("app")
	}

	wantReachComplete(t, team, "tree", "source", "remotes", "source.details", "archive", "earlier")
}

// wantReachComplete searches a team's runs for digests, which the given slots at least must hold.
func wantReachComplete(t *testing.T, team *team, slots ...string) {
	t.Helper()
	runs, nesting := visitStore(t, shared.dataDir), map[string]bool{}
	for entry, err := range runs.Log.Events(t.Context(), bus.Key{Namespace: team.namespace}, 0) {
		must(t, err)
		for slot, digest := range entry.Payloads {
			reached := map[string]bool{}
			must(t, engine.Reach(t.Context(), stages.NewPayloads(runs.Content, map[string]string{slot: digest}), func(digest string) bool {
				reached[digest] = true
				return true
			}))
			for digest := range reached {
				value, err := runs.Content.Get(t.Context(), digest)
				must(t, err)
				for _, named := range digestInText.FindAllString(string(value), -1) {
					require.True(t, reached[named], "Reach misses a digest under the slot %s: %s", slot, value)
					nesting[slot] = true
				}
			}
		}
	}
	require.Subset(t, slices.Collect(maps.Keys(nesting)), slots)
}
