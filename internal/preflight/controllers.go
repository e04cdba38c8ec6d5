package preflight

import (
	"path"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

// The roles of a [Controller].
const (
	sourceRole       = "source-controller"
	kustomizeRole    = "kustomize-controller"
	helmRole         = "helm-controller"
	notificationRole = "notification-controller"
	sluiceRole       = "sluice"
)

const operatorGroup = "fluxcd.controlplane.io"

// Controller is the Deployment of one of Flux's controllers, or of Sluice.
type Controller struct {
	Role      string
	Namespace string
	Name      string
	Replicas  int32
	// Flags has the values of each flag, with the pod's variables expanded.
	Flags map[string][]string
	// Owner is the Kustomization that applies the Deployment, if one does.
	Owner string
	// Selector selects its pods.
	Selector string
	// Account is the pod's ServiceAccount.
	Account string
	// Extras names the variables and volumes that Flux's own manifests do not have.
	Extras []string
}

func (c Controller) String() string { return kubeobj.ObjectName("Deployment", c.Namespace, c.Name) }

// isShard reports whether the Deployment has another name than Flux gives it.
func (c Controller) isShard() bool { return c.Name != c.Role }

// flag returns a flag's last value, or "".
func (c Controller) flag(name string) string {
	if values := c.Flags[name]; len(values) > 0 {
		return values[len(values)-1]
	}
	return ""
}

// controllerOf goes by the image's name, since a shard has another name and a mirror another registry.
// The role is empty for any other Deployment.
func controllerOf(deployment *appsv1.Deployment) Controller {
	pod := deployment.Spec.Template.Spec
	for _, container := range pod.Containers {
		role := roleOf(deployment, container)
		if role == "" {
			continue
		}
		found := Controller{
			Role: role, Namespace: deployment.Namespace, Name: deployment.Name, Replicas: ptr.Deref(deployment.Spec.Replicas, 1),
			Flags: parseFlags(expand(container, deployment.Namespace)), Account: pod.ServiceAccountName, Extras: extrasOf(container),
			Selector: metav1.FormatLabelSelector(deployment.Spec.Selector),
		}
		if owner, isApplied := kubeobj.ParentOf(deployment); isApplied {
			found.Owner = owner.String()
		}
		return found
	}
	return Controller{}
}

func roleOf(deployment *appsv1.Deployment, container corev1.Container) string {
	if deployment.Labels["app.kubernetes.io/name"] == sluiceRole && slices.Contains(container.Args, "serve") {
		return sluiceRole
	}
	image, _, _ := strings.Cut(path.Base(strings.Split(container.Image, "@")[0]), ":")
	// Other projects have a notification-controller, or a helm-controller. Flux's all know their namespace by this variable.
	isFlux := slices.ContainsFunc(container.Env, func(variable corev1.EnvVar) bool { return variable.Name == "RUNTIME_NAMESPACE" })
	for _, role := range []string{sourceRole, kustomizeRole, helmRole, notificationRole} {
		if isFlux && strings.Contains(image, role) {
			return role
		}
	}
	return ""
}

// expand returns a container's arguments, with the variables that the Deployment itself gives.
func expand(container corev1.Container, namespace string) (args []string) {
	var pairs []string
	for _, variable := range container.Env {
		switch from := variable.ValueFrom; {
		case from == nil:
			pairs = append(pairs, "$("+variable.Name+")", variable.Value)
		case from.FieldRef != nil && from.FieldRef.FieldPath == "metadata.namespace":
			pairs = append(pairs, "$("+variable.Name+")", namespace)
		}
	}
	variables := strings.NewReplacer(pairs...)
	for _, arg := range slices.Concat(container.Command, container.Args) {
		args = append(args, variables.Replace(arg))
	}
	return args
}

// parseFlags takes "--a=b", "--a b" and "--a", which is true. Flux's controllers have no other arguments.
func parseFlags(args []string) map[string][]string {
	flags := map[string][]string{}
	for i, arg := range args {
		name, value, hasValue := strings.Cut(arg, "=")
		if !strings.HasPrefix(name, "--") {
			continue
		}
		if !hasValue {
			value = "true"
			if i+1 < len(args) && !strings.HasPrefix(args[i+1], "-") {
				value = args[i+1]
			}
		}
		flags[name[2:]] = append(flags[name[2:]], value)
	}
	return flags
}

func extrasOf(container corev1.Container) (extras []string) {
	for _, variable := range container.Env {
		if !slices.Contains([]string{"RUNTIME_NAMESPACE", "TUF_ROOT", "GOMAXPROCS", "GOMEMLIMIT"}, variable.Name) {
			extras = append(extras, "the variable "+variable.Name)
		}
	}
	if len(container.EnvFrom) > 0 {
		extras = append(extras, "envFrom")
	}
	for _, mount := range container.VolumeMounts {
		if mount.MountPath != "/tmp" && mount.MountPath != "/data" {
			extras = append(extras, "the volume at "+mount.MountPath)
		}
	}
	return extras
}
