package e2e

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/test/kit/loopback"
)

// flux runs the real command in the team's namespace.
func (e *team) flux(args ...string) string {
	e.t.Helper()
	args = append([]string{"--kubeconfig", e.Kubeconfig, "--namespace", e.namespace}, args...)
	command, err := loopback.Command(patience(e.t), e.t.TempDir(), "flux", args...)
	must(e.t, err)
	output, err := command.CombinedOutput()
	require.NoError(e.t, err, "flux %v:\n%s", args, output)
	return string(output)
}

func TestFluxCommand(t *testing.T) {
	team := newTeam(t, shared, files{"root/app.yaml": kustomization("app"), "app/a.yaml": configMap("a", "1")})
	team.create(kustomization("root"))
	team.awaitReady("app")
	team.awaitReady("root")

	require.Regexp(t, `repo\s+main@sha1:\w+\s+False\s+True\s+stored artifact`, team.flux("get", "sources", "git"))
	require.Regexp(t, `app\s+main@sha1:\w+\s+False\s+True\s+Applied revision`, team.flux("get", "kustomizations"))
	require.Regexp(t, team.expand(`(?s)Kustomization/NS/root.*Kustomization/NS/app.*ConfigMap/NS/a`), team.flux("tree", "kustomization", "root"))
	require.Regexp(t, `(?s)Kustomization:\s+app.*GitRepository:\s+repo.*`+team.revision, team.flux("trace", "configmap", "a"))

	team.commit(files{"app/a.yaml": configMap("a", "2")})
	require.Contains(t, team.flux("reconcile", "kustomization", "app", "--with-source"), "applied revision "+team.revision)
	team.wantConfigMaps("a=2")

	team.flux("suspend", "kustomization", "app")
	team.flux("suspend", "source", "git", "repo")
	team.commit(files{"app/a.yaml": configMap("a", "3")})
	require.Contains(t, team.flux("resume", "source", "git", "repo"), team.revision)
	team.awaitReady("root")
	team.wantConfigMaps("a=2")
	require.Contains(t, team.flux("resume", "kustomization", "app"), "applied revision "+team.revision)
	team.wantConfigMaps("a=3")

	events, err := team.Client.Watch(patience(t), &corev1.EventList{}, client.InNamespace(team.namespace))
	must(t, err)
	defer events.Stop()
	for change := range events.ResultChan() {
		if event, _ := change.Object.(*corev1.Event); event == nil || event.Message == team.expand("ConfigMap/NS/a configured") {
			break
		}
	}
	require.Regexp(t, team.expand(`(?s)NewArtifact.*ConfigMap/NS/a configured`), team.flux("events", "--for", "Kustomization/app"))
}
