package e2e

import (
	"encoding/json"
	"maps"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/test/kit/loopback"
)

type composeService struct {
	ContainerName string `json:"container_name"`
	Ports         []json.RawMessage
	Entrypoint    []string
	Command       []string
	Environment   map[string]string
}

// TestCompose runs the services' commands as processes, with two of build.
func TestCompose(t *testing.T) {
	t.Parallel()
	file, err := filepath.Abs("../../docker-compose.yaml")
	must(t, err)
	command, err := loopback.Command(t.Context(), t.TempDir(), "docker-compose", "--file", file, "config", "--format", "json")
	must(t, err)
	command.Stderr = t.Output()
	output, err := command.Output()
	must(t, err)
	var project struct{ Services map[string]composeService }
	must(t, json.Unmarshal(output, &project))
	require.Contains(t, project.Services["nats"].Command, "--jetstream")
	delete(project.Services, "nats")

	own, store := ownCluster(t), outsideStore(t)
	own.run(t, "install")
	team := newTeam(t, own, files{"app/a.yaml": configMap("a", "1")})
	onLoopback := strings.NewReplacer("nats://nats:4222", store[1], "/run/secrets/key", store[3], ":9440", "127.0.0.1:0")
	for _, name := range append(slices.Collect(maps.Keys(project.Services)), "build") {
		service := project.Services[name]
		require.Empty(t, service.ContainerName, "%s could not be scaled", name)
		require.Empty(t, service.Ports, "%s could not be scaled", name)
		require.Equal(t, []string{"sluice", "serve"}, service.Entrypoint[:2])
		args := slices.Concat(service.Entrypoint[2:], service.Command)
		for i := range args {
			args[i] = onLoopback.Replace(args[i])
		}
		var env []string
		if service.Environment["KUBECONFIG"] == "" {
			env = []string{"KUBECONFIG="}
		}
		awaitProbe(t, team.scrapeTarget(own.serveBeside(t, env, args...)).base+"/readyz", http.StatusOK)
	}
	team.create(kustomization("app", "wait: true"))
	team.awaitReady("app")
	team.wantConfigMaps("a=1")
}
