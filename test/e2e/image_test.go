//go:build image

package e2e

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice-gitops/sluice/test/kit/program"
)

// podman runs a pod's container from its image, with the user, limits, mounts and token that its manifest gives it.
// The container shares the host's network, where the test's servers are.
type podman struct{ kubelet }

func (p podman) start(pod *corev1.Pod, image string, addresses ...string) *program.Server {
	t := p.t
	container := pod.Spec.Containers[0]
	security := pod.Spec.SecurityContext
	require.True(t, *container.SecurityContext.ReadOnlyRootFilesystem)
	name := "sluice-test-" + strings.ToLower(rand.Text()[:8])
	args := []string{
		"run", "--rm", "--name", name, "--network=host", "--http-proxy=false", "--read-only", "--read-only-tmpfs=false", "--cap-drop=all", "--security-opt=no-new-privileges",
		fmt.Sprintf("--user=%d:%d", *security.RunAsUser, *security.RunAsGroup), fmt.Sprint("--memory=", container.Resources.Limits.Memory().Value()),
	}
	rewrites := addresses
	for variable, value := range p.variables(pod) {
		args = append(args, "--env", variable+"="+value)
		rewrites = append(rewrites, "$("+variable+")", value)
	}
	rewrite := strings.NewReplacer(rewrites...).Replace
	mount := func(path string, content map[string][]byte) {
		dir := t.TempDir()
		must(t, errors.Join(os.Chown(dir, 0, int(*security.FSGroup)), os.Chmod(dir, 0o770|os.ModeSetgid)))
		for file, data := range content {
			must(t, os.WriteFile(filepath.Join(dir, file), data, 0o440))
		}
		args = append(args, "--volume", dir+":"+path)
	}
	for _, volume := range container.VolumeMounts {
		mount(volume.MountPath, p.volume(pod, volume.Name, rewrite))
	}
	if mounts := pod.Spec.AutomountServiceAccountToken; mounts == nil || *mounts {
		var request authenticationv1.TokenRequest
		must(t, p.Client.SubResource("token").Create(t.Context(), &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Spec.ServiceAccountName}}, &request))
		mount("/var/run/secrets/kubernetes.io/serviceaccount", map[string][]byte{"token": []byte(request.Status.Token), "ca.crt": p.Config.CAData, "namespace": []byte(pod.Namespace)})
		apiServer, err := url.Parse(p.Config.Host)
		must(t, err)
		args = append(args, "--env", "KUBERNETES_SERVICE_HOST="+apiServer.Hostname(), "--env", "KUBERNETES_SERVICE_PORT="+apiServer.Port())
	}
	args = append(args, image)
	for _, arg := range container.Args {
		args = append(args, rewrite(arg))
	}
	server, err := program.Program{Binary: "podman", Env: os.Environ()}.Start(context.WithoutCancel(t.Context()), args...)
	must(t, err)
	t.Cleanup(func() {
		_ = exec.Command("podman", "rm", "--force", "--time=0", name).Run() // the test may have stopped it
		if _ = server.Stop(syscall.SIGKILL); t.Failed() {
			t.Logf("%s:\n%s", pod.Name, strings.Join(server.Log(), "\n"))
		}
	})
	return server
}

func (p podman) startServe(team *team, pod *corev1.Pod, addresses ...string) *program.Server {
	const free = "=127.0.0.1:0"
	server := p.start(pod, "sluice:dev", append(addresses, "=:9440", free, "=:9090", free, "=:9292", free)...)
	awaitProbe(p.t, team.scrapeTarget(server).base+pod.Spec.Containers[0].ReadinessProbe.HTTPGet.Path, http.StatusOK)
	return server
}

func TestImageHasAVersion(t *testing.T) {
	output, err := exec.CommandContext(t.Context(), "podman", "run", "--rm", "--network=none", "sluice:dev", "version").Output()
	must(t, err)
	require.Regexp(t, `^sluice v\d+\.\d+\.\d+`, string(output))
}

func TestImageReconcilesInOnePod(t *testing.T) {
	own := ownCluster(t)
	pod := own.applyInstallation(t, own.run(t, "install", "--export", "--image", "sluice:dev", "--", "--helm")).pods["sluice"]
	team := newTeam(t, own, files{"app/a.yaml": configMap("a", "1")})
	server := podman{kubelet{own, t}}.startServe(team, pod)
	team.create(kustomization("app", "wait: true"))
	team.awaitReady("app")
	team.push(files{"app/a.yaml": configMap("a", "2")})
	team.awaitReady("app")
	team.serveCharts(shop("1.0.0", nil))
	team.create(helmRelease("shop"))
	team.awaitRelease("shop", 1)
	team.wantConfigMaps("a=2", "shop=1.0.0 default")
	must(t, server.Stop(syscall.SIGTERM))
}

func TestImageReconcilesAtScale(t *testing.T) {
	own := ownCluster(t)
	own.run(t, "install")
	scaled := own.applyOverlay(t, "scaled")
	node := podman{kubelet{own, t}}
	team := newTeam(t, own, files{"app/a.yaml": configMap("a", "1")})
	createScaledSecrets(t, own)
	nats := node.startNATS(scaled.pods["sluice-nats"], node.start, "sluice-nats:dev")
	for _, role := range []string{"watch", "fetch", "render", "apply", "health"} {
		node.startServe(team, scaled.pods["sluice-"+role], nats...)
	}
	team.create(kustomization("app", "wait: true"))
	team.awaitReady("app")
	team.push(files{"app/a.yaml": configMap("a", "2")})
	team.awaitReady("app")
	team.wantConfigMaps("a=2")
}

// Compose mounts a tmpfs there, which gets the folder's mode and not its owner.
func TestImageLetsAnyUserWriteToTmp(t *testing.T) {
	root, err := exec.CommandContext(t.Context(), "podman", "image", "mount", "sluice:dev").Output()
	must(t, err)
	t.Cleanup(func() { must(t, exec.Command("podman", "image", "unmount", "sluice:dev").Run()) })
	folder, err := os.Stat(filepath.Join(strings.TrimSpace(string(root)), "tmp"))
	must(t, err)
	require.Equal(t, os.ModePerm, folder.Mode().Perm())
}
