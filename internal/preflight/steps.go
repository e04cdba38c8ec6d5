package preflight

import (
	"fmt"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/sluice-gitops/sluice/internal/install"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

const operatorSwitch = operatorGroup + "/reconcile"

// command quotes its words for a shell, since most come from the cluster.
func command(words ...string) string { return shellescape.QuoteCommand(words) }

func kubectl(namespace string, words ...string) string {
	return command(append([]string{"kubectl", "-n", namespace}, words...)...)
}

func scale(controller Controller, replicas int) string {
	return kubectl(controller.Namespace, "scale", "deployment", controller.Name, fmt.Sprintf("--replicas=%d", replicas))
}

// moveSteps starts Sluice before source-controller stops. Sluice waits for it, and meanwhile takes over its artifacts.
func moveSteps(cluster *Cluster, settings Settings, needs needs) []Step {
	steps := []Step{}
	for _, instance := range cluster.Operators {
		steps = append(steps, switchOperator(instance, "disabled",
			"Keep Flux Operator from starting the controllers again. Never remove components from the FluxInstance: that deletes their CRDs."))
	}
	stop := func(text string, roles ...string) {
		step := Step{Text: text}
		for _, role := range slices.DeleteFunc(roles, func(role string) bool { return !settings.replaces(role) }) {
			for _, controller := range cluster.withRole(role) {
				step.Commands = append(step.Commands, scale(controller, 0))
				if role == kustomizeRole { // or it would start the others again
					step.Commands = append(step.Commands, kubectl(controller.Namespace, "wait", "pod", "-l", controller.Selector, "--for=delete", "--timeout=5m"))
				}
			}
		}
		if len(step.Commands) > 0 {
			steps = append(steps, step)
		}
	}
	stop("Stop the controllers that apply. If Terraform or a Helm chart installed them, tell that tool first.", kustomizeRole, helmRole)
	steps = append(steps, installStep(cluster, settings))
	steps = append(steps, copySteps(cluster, settings, needs)...)
	if len(needs.takeovers) > 0 {
		steps = append(steps, takeoverStep(needs.takeovers))
	}
	stop("Stop source-controller. Sluice waits for that, and then begins.", sourceRole)
	return steps
}

func takeoverStep(sources []string) Step {
	step := Step{Text: "Wait until Sluice has taken over the artifacts of suspended sources, which source-controller loses when it stops. If this does not end, Sluice's log says why."}
	for _, source := range slices.Sorted(slices.Values(sources)) {
		step.Commands = append(step.Commands, fmt.Sprintf("until %s | grep 'has the artifact' | %s; do sleep 5; done",
			kubectl(install.Namespace, "logs", "deployment/sluice"), command("grep", "-F", `"`+source+`"`)))
	}
	return step
}

// switchOperator has kubectl use the field manager whose annotations a Kustomization does not remove.
func switchOperator(instance unstructured.Unstructured, value, text string) Step {
	_, isApplied := kubeobj.ParentOf(&instance)
	_, isReleased := kubeobj.HelmReleaseOf(&instance)
	if isApplied || isReleased {
		text += " The FluxInstance comes from the repository, so commit the annotation there too."
	}
	return Step{Text: text, Commands: []string{kubectl(instance.GetNamespace(),
		"annotate", "fluxinstance", instance.GetName(), operatorSwitch+"="+value, "--overwrite", "--field-manager=flux-client-side-apply")}}
}

func installStep(cluster *Cluster, settings Settings) Step {
	crds := []string{"sluice", "install"}
	if settings.FluxSources {
		crds = append(crds, "--flux-sources")
	}
	export := []string{"--crds=false"}
	if cluster.Namespace() != install.FluxNamespace {
		export = append(export, "--flux-namespace="+cluster.Namespace())
	}
	if cluster.HasPolicies {
		export = append(export, "--flux-policy")
	}
	if args := settings.Args(); len(args) > 0 {
		export = slices.Concat(export, []string{"--"}, args)
	}
	return Step{Text: "Upgrade the CRDs, and install Sluice. $IMAGE is your build of its image.", Commands: []string{
		command(crds...),
		`sluice install --export --image "$IMAGE" ` + command(export...) + " | kubectl apply --server-side -f -",
	}}
}

// copySteps names what the controllers have beside their flags.
func copySteps(cluster *Cluster, settings Settings, needs needs) (steps []Step) {
	for _, copied := range [][2]string{{"secret", settings.Get(ageSecretFlag)}, {"configmap", settings.Get(vaultConfigFlag)}} {
		if kind, name := copied[0], copied[1]; name != "" {
			steps = append(steps, Step{Text: "Copy the " + kind + " " + name + " to Sluice's namespace, and keep the copy current.", Commands: []string{
				kubectl(cluster.Namespace(), "get", kind, name, "-o", "json") + " | jq '.metadata |= {name}' | " + kubectl(install.Namespace, "create", "-f", "-"),
			}})
		}
	}
	for _, controller := range cluster.Controllers {
		if !settings.replaces(controller.Role) {
			continue
		}
		if needs.ownIdentity[controller.Role] {
			steps = append(steps, Step{Text: fmt.Sprintf("Give the ServiceAccount %s/sluice the cloud rights of %s/%s: copy its annotations and its pod's labels, have the cloud trust the new name, and restart Sluice.",
				install.Namespace, controller.Namespace, controller.Account)})
		}
		if len(controller.Extras) > 0 {
			steps = append(steps, Step{Text: "Give Sluice's Deployment what it needs of these, which " + controller.Name + " has: " + strings.Join(controller.Extras, ", ") + "."})
		}
	}
	return steps
}
