package e2e

import (
	"context"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/test/kit/program"
)

// kubelet runs a pod's container as a process, with the arguments, variables,
// files and token that its manifest gives it, and nothing else.
type kubelet struct {
	*cluster
	t *testing.T
}

// start runs pod with binary for its image. Each pair of addresses moves one of the pod's to loopback.
func (k kubelet) start(pod *corev1.Pod, binary string, addresses ...string) *program.Server {
	k.t.Helper()
	container, root := pod.Spec.Containers[0], k.t.TempDir()
	rewrites := append([]string{}, addresses...)
	for _, mount := range container.VolumeMounts {
		rewrites = append(rewrites, mount.MountPath, root+mount.MountPath)
	}
	process := program.Program{Binary: binary, Kubeconfig: k.kubeconfig(pod)}
	for name, value := range k.variables(pod) {
		process.Env = append(process.Env, name+"="+value)
		rewrites = append(rewrites, "$("+name+")", value)
	}
	rewrite := strings.NewReplacer(rewrites...).Replace
	for _, mount := range container.VolumeMounts {
		must(k.t, os.MkdirAll(root+mount.MountPath, 0o700))
		for name, content := range k.volume(pod, mount.Name, rewrite) {
			must(k.t, os.WriteFile(filepath.Join(root, mount.MountPath, name), content, 0o440))
		}
	}
	var args []string
	for _, arg := range container.Args {
		args = append(args, rewrite(arg))
	}
	server, err := process.Start(context.WithoutCancel(k.t.Context()), args...)
	must(k.t, err)
	k.t.Cleanup(func() {
		if _ = server.Stop(syscall.SIGKILL); k.t.Failed() { // the test may have stopped it
			k.t.Logf("%s:\n%s", pod.Name, strings.Join(server.Log(), "\n"))
		}
	})
	return server
}

func (k kubelet) variables(pod *corev1.Pod) map[string]string {
	variables, container := map[string]string{}, pod.Spec.Containers[0]
	for _, from := range container.EnvFrom {
		for name, value := range k.secret(pod, from.SecretRef.Name) {
			variables[name] = string(value)
		}
	}
	for _, variable := range container.Env {
		switch from := variable.ValueFrom; {
		case from == nil:
			variables[variable.Name] = variable.Value
		case from.FieldRef != nil:
			variables[variable.Name] = map[string]string{"metadata.name": pod.Name, "metadata.namespace": pod.Namespace}[from.FieldRef.FieldPath]
		default:
			variables[variable.Name] = string(k.secret(pod, from.SecretKeyRef.Name)[from.SecretKeyRef.Key])
		}
	}
	return variables
}

func (k kubelet) volume(pod *corev1.Pod, name string, rewrite func(string) string) map[string][]byte {
	content := map[string][]byte{}
	for _, volume := range pod.Spec.Volumes {
		switch {
		case volume.Name != name:
		case volume.Secret != nil:
			k.project(content, pod, volume.Secret.SecretName, volume.Secret.Items)
		case volume.Projected != nil:
			for _, source := range volume.Projected.Sources {
				k.project(content, pod, source.Secret.Name, source.Secret.Items)
			}
		case volume.ConfigMap != nil:
			var settings corev1.ConfigMap
			must(k.t, k.Client.Get(k.t.Context(), client.ObjectKey{Namespace: pod.Namespace, Name: volume.ConfigMap.Name}, &settings))
			for file, text := range settings.Data {
				content[file] = []byte(rewrite(text))
			}
		}
	}
	return content
}

func (k kubelet) project(into map[string][]byte, pod *corev1.Pod, secret string, items []corev1.KeyToPath) {
	data := k.secret(pod, secret)
	for _, item := range items {
		into[item.Path] = data[item.Key]
	}
	if len(items) == 0 {
		maps.Copy(into, data)
	}
}

func (k kubelet) secret(pod *corev1.Pod, name string) map[string][]byte {
	var secret corev1.Secret
	must(k.t, k.Client.Get(k.t.Context(), client.ObjectKey{Namespace: pod.Namespace, Name: name}, &secret))
	return secret.Data
}

// kubeconfig returns a file with a token of the pod's ServiceAccount, or "" if it mounts none.
func (k kubelet) kubeconfig(pod *corev1.Pod) string {
	if mounts := pod.Spec.AutomountServiceAccountToken; mounts != nil && !*mounts {
		return ""
	}
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Spec.ServiceAccountName}}
	var request authenticationv1.TokenRequest
	must(k.t, k.Client.SubResource("token").Create(k.t.Context(), account, &request))
	config, err := clientcmd.LoadFromFile(k.Kubeconfig)
	must(k.t, err)
	config.AuthInfos[config.Contexts[config.CurrentContext].AuthInfo] = &clientcmdapi.AuthInfo{Token: request.Status.Token}
	path := filepath.Join(k.t.TempDir(), "kubeconfig")
	must(k.t, clientcmd.WriteToFile(*config, path))
	return path
}
