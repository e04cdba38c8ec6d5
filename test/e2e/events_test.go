package e2e

import (
	"encoding/json"
	"net/http"
	"strings"
	"sync"
	"testing"

	eventv1 "github.com/fluxcd/pkg/apis/event/v1beta1"
	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/test/kit/chartrepo"
)

// inbox plays notification-controller, with a queue for each object.
type inbox struct{ queues sync.Map }

func (i *inbox) queue(kind, namespace, name string) chan eventv1.Event {
	queue, _ := i.queues.LoadOrStore([3]string{kind, namespace, name}, make(chan eventv1.Event, 64))
	return queue.(chan eventv1.Event)
}

func (i *inbox) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var event eventv1.Event
	if err := json.NewDecoder(r.Body).Decode(&event); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	select {
	case i.queue(event.InvolvedObject.Kind, event.InvolvedObject.Namespace, event.InvolvedObject.Name) <- event:
	default:
	}
}

// wantEvents matches an object's next events, as "severity reason message", and returns the last.
func (e *team) wantEvents(kind, name string, patterns ...string) (event eventv1.Event) {
	e.t.Helper()
	for _, pattern := range patterns {
		select {
		case event = <-posted.queue(kind, e.namespace, name):
			require.Regexp(e.t, "^"+e.expand(pattern), strings.Join([]string{event.Severity, event.Reason, event.Message}, " "))
		case <-patience(e.t).Done():
			e.t.Fatalf("no event matches %q", pattern)
		}
	}
	return event
}

func TestEachOutcomeIsToldOnce(t *testing.T) {
	const group, finished = "kustomize.toolkit.fluxcd.io/", "info ReconciliationSucceeded Reconciliation finished in .*, next run in 1h0m0s$"
	team := newTeam(t, shared, files{"app/a.yaml": configMap("a", "1"), "app/b.yaml": configMap("b", "1")})
	stored := team.wantEvents("GitRepository", "repo", "info NewArtifact stored artifact for commit 'Change'$")
	require.Equal(t, team.revision, stored.Metadata["source.toolkit.fluxcd.io/revision"])
	require.Equal(t, team.awaitArtifact().Digest, stored.Metadata["source.toolkit.fluxcd.io/digest"])

	team.create(strings.Replace(kustomization("app", "wait: true"), "NS}", "NS, annotations: {event.toolkit.fluxcd.io/env: test}}", 1))
	last := team.wantEvents("Kustomization", "app", "info Progressing ConfigMap/NS/a created\nConfigMap/NS/b created$", "info Progressing Health check passed", finished)
	require.Equal(t, map[string]string{group + "revision": team.revision, group + "commit_status": "update", "event.toolkit.fluxcd.io/env": "test"}, last.Metadata)
	require.Equal(t, "kustomize.toolkit.fluxcd.io/v1", last.InvolvedObject.APIVersion)

	team.reconcile("app") // which changes nothing
	team.wantEvents("Kustomization", "app", finished)

	team.push(files{"app/a.yaml": configMap("a", "2")}, "app/b.yaml")
	team.wantEvents("Kustomization", "app", "info Progressing ConfigMap/NS/a configured$", "info Progressing ConfigMap/NS/b deleted$", "info Progressing Health", finished)

	team.push(files{"app/a.yaml": "not: [yaml"})
	require.Equal(t, team.revision, team.wantEvents("Kustomization", "app", "error BuildFailed .*a.yaml").Metadata[group+"revision"])

	team.remove(team.kustomization("app"))
	team.wantEvents("Kustomization", "app", "info Progressing ConfigMap/NS/a deleted$")

	team.patch(team.source(), "spec: {ref: {branch: absent}}")
	team.wantEvents("GitRepository", "repo", "info NewArtifact", "info NewArtifact", "error GitOperationFailed .*absent")
	team.wantEvents("GitRepository", "repo", "error GitOperationFailed .*absent") // the retry, since no receiver keeps the first
	team.patch(team.source(), "spec: {ref: {branch: main}}")
	next := team.wantEvents("GitRepository", "repo", "")
	for next.Reason == "GitOperationFailed" {
		next = team.wantEvents("GitRepository", "repo", "")
	}
	require.Equal(t, "info Succeeded", next.Severity+" "+next.Reason)
}

func TestAlertsKeepFluxsSeveritiesAndTexts(t *testing.T) {
	team := newTeam(t, shared, files{"app/a.yaml": configMap("a", "1")})
	team.create(kustomization("app", "dependsOn: [{name: absent}]", "patches: [{target: {kind: Service}, patch: '- {op: remove, path: /spec}'}]"))
	team.wantEvents("Kustomization", "app", "info DependencyNotReady Dependencies do not meet ready condition, retrying .*NS/absent")
	team.patch(team.kustomization("app"), "spec: {dependsOn: null}")
	team.wantEvents("Kustomization", "app", "info Progressing", "info PatchUnmatched", "info ReconciliationSucceeded")

	team.serveCharts(shop("1.0.0", chartrepo.Files{"templates/broken.yaml": `{{ fail "not today" }}`}))
	team.create(helmRelease("app", "dependsOn: [{name: absent}]"))
	team.wantEvents("HelmRelease", "app", `info DependencyNotReady dependencies do not meet ready condition \(.*NS/absent`)
	team.patch(team.helmRelease("app"), "spec: {dependsOn: null}")
	team.wantEvents("HelmRelease", "app", "error .*not today", "error .*not today")
}
