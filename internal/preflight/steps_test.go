package preflight

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

func commandsOf(steps []Step) (commands []string) {
	for _, step := range steps {
		commands = append(commands, step.Commands...)
	}
	return commands
}

func TestStepsUnderFluxOperator(t *testing.T) {
	var instance unstructured.Unstructured
	instance.SetNamespace("gitops")
	instance.SetName("flux")
	cluster := &Cluster{
		Operators: []unstructured.Unstructured{instance}, HasPolicies: true,
		Controllers: controllersOf("source-controller", "helm-controller", "notification-controller", "kustomize-controller --sops-age-secret=age --override-manager=$(reboot)"),
	}
	steps := moveSteps(cluster, Translate(cluster.Controllers, Scope{}), needs{takeovers: []string{"Bucket/shop/frozen"}})
	require.Equal(t, `kubectl -n gitops annotate fluxinstance flux fluxcd.controlplane.io/reconcile=disabled --overwrite --field-manager=flux-client-side-apply
kubectl -n gitops scale deployment kustomize-controller --replicas=0
kubectl -n gitops wait pod -l app=kustomize-controller --for=delete --timeout=5m
sluice install
sluice install --export --image "$IMAGE" --crds=false --flux-namespace=gitops --flux-policy -- '--override-manager=$(reboot)' --sops-age-secret=age | kubectl apply --server-side -f -
kubectl -n gitops get secret age -o json | jq '.metadata |= {name}' | kubectl -n sluice-system create -f -
until kubectl -n sluice-system logs deployment/sluice | grep 'has the artifact' | grep -F '"Bucket/shop/frozen"'; do sleep 5; done
kubectl -n gitops scale deployment source-controller --replicas=0`, strings.Join(commandsOf(steps), "\n"))

	cluster.Controllers[0].Replicas = 0
	cluster.Controllers[3].Replicas = 0
	cluster.Sluice = []Controller{{Namespace: "sluice-system", Name: "sluice", Selector: "app=sluice"}}
	require.Equal(t, `kubectl -n sluice-system scale deployment sluice --replicas=0
kubectl -n sluice-system wait pod -l app=sluice --for=delete --timeout=5m
kubectl -n gitops scale deployment source-controller --replicas=1
kubectl -n gitops scale deployment kustomize-controller --replicas=1
kubectl -n gitops annotate fluxinstance flux fluxcd.controlplane.io/reconcile=enabled --overwrite --field-manager=flux-client-side-apply`, strings.Join(commandsOf(backSteps(cluster)), "\n"))
}
