package e2e

import (
	"maps"
	"slices"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"

	ssautil "github.com/fluxcd/pkg/ssa/utils"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/kyaml/filesys"
)

const overlayNamespace = "sluice-system"

// overlay is a folder of deploy/, as the API server has taken it.
type overlay struct {
	objects []client.Object
	// pods has a pod of each workload, by the workload's name.
	pods map[string]*corev1.Pod
	// job is the pod of its CronJob, if it has one.
	job *corev1.Pod
}

// applyOverlay builds a folder as kubectl does, and checks all that needs no running pod.
func (c *cluster) applyOverlay(t *testing.T, folder string) overlay {
	t.Helper()
	options := krusty.MakeDefaultOptions()
	options.Reorder = krusty.ReorderOptionLegacy
	built, err := krusty.MakeKustomizer(options).Run(filesys.MakeFsOnDisk(), "../../deploy/"+folder)
	must(t, err)
	text, err := built.AsYaml()
	must(t, err)
	return c.applyInstallation(t, string(text))
}

func (c *cluster) applyInstallation(t *testing.T, text string) overlay {
	t.Helper()
	objects, err := ssautil.ReadObjects(strings.NewReader(text))
	must(t, err)
	applied := overlay{pods: map[string]*corev1.Pod{}}
	for _, sent := range objects {
		// A server-side apply refuses an unknown field, whatever its options.
		must(t, c.Client.Apply(t.Context(), client.ApplyConfigurationFromUnstructured(sent), client.FieldOwner("kubectl")))
		if sent.GetNamespace() != overlayNamespace {
			continue
		}
		empty, err := c.Client.Scheme().New(sent.GroupVersionKind())
		must(t, err)
		object, _ := empty.(client.Object)
		must(t, c.Client.Get(t.Context(), client.ObjectKeyFromObject(sent), object))
		applied.objects = append(applied.objects, object)
		if pod := podOf(object); pod != nil {
			if _, isJob := object.(*batchv1.CronJob); isJob {
				applied.job = pod
			} else {
				applied.pods[object.GetName()] = pod
			}
			// Pod Security refuses pods, and only warns of their templates.
			must(t, c.Client.Create(t.Context(), pod.DeepCopy(), client.DryRunAll))
		}
	}
	namespace := &corev1.Namespace{}
	must(t, c.Client.Get(t.Context(), client.ObjectKey{Name: overlayNamespace}, namespace))
	require.Equal(t, "restricted", namespace.Labels["pod-security.kubernetes.io/enforce"])
	applied.checkReferences(t)
	return applied
}

func podOf(workload client.Object) *corev1.Pod {
	var template corev1.PodTemplateSpec
	switch workload := workload.(type) {
	case *appsv1.Deployment:
		template = workload.Spec.Template
	case *appsv1.StatefulSet:
		template = workload.Spec.Template
		for _, claim := range workload.Spec.VolumeClaimTemplates {
			template.Spec.Volumes = append(template.Spec.Volumes, corev1.Volume{Name: claim.Name, VolumeSource: corev1.VolumeSource{
				PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim.Name},
			}})
		}
	case *batchv1.CronJob:
		template = workload.Spec.JobTemplate.Spec.Template
	default:
		return nil
	}
	template.Name, template.Namespace = workload.GetName(), workload.GetNamespace()
	return &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
}

// checkReferences finds what the API server lets pass: a selector or a name that leads nowhere.
func (o overlay) checkReferences(t *testing.T) {
	t.Helper()
	var guarded []string
	for _, object := range o.objects {
		switch object := object.(type) {
		case *networkingv1.NetworkPolicy:
			guarded = append(guarded, o.selected(t, &object.Spec.PodSelector)...)
			for _, peer := range peersOf(object) {
				if peer.PodSelector != nil {
					require.NotEmpty(t, o.selected(t, peer.PodSelector), "a peer of the NetworkPolicy %s", object.Name)
				}
			}
		case *corev1.Service:
			require.Equal(t, []string{object.Name}, o.selected(t, &metav1.LabelSelector{MatchLabels: object.Spec.Selector}))
			for _, port := range object.Spec.Ports {
				require.Contains(t, o.pods[object.Name].Spec.Containers[0].Ports, corev1.ContainerPort{Name: port.TargetPort.StrVal, ContainerPort: port.Port, Protocol: port.Protocol})
			}
		case *policyv1.PodDisruptionBudget:
			require.Equal(t, []string{object.Name}, o.selected(t, object.Spec.Selector))
		case *autoscalingv2.HorizontalPodAutoscaler:
			require.Equal(t, object.Name, object.Spec.ScaleTargetRef.Name)
			require.Contains(t, o.pods, object.Name)
		}
	}
	require.ElementsMatch(t, slices.Collect(maps.Keys(o.pods)), guarded, "each pod has one NetworkPolicy")
}

func peersOf(policy *networkingv1.NetworkPolicy) (peers []networkingv1.NetworkPolicyPeer) {
	for _, rule := range policy.Spec.Ingress {
		peers = append(peers, rule.From...)
	}
	for _, rule := range policy.Spec.Egress {
		peers = append(peers, rule.To...)
	}
	return peers
}

func (o overlay) selected(t *testing.T, written *metav1.LabelSelector) (names []string) {
	t.Helper()
	selector, err := metav1.LabelSelectorAsSelector(written)
	must(t, err)
	for name, pod := range o.pods {
		if selector.Matches(labels.Set(pod.Labels)) {
			names = append(names, name)
		}
	}
	return names
}
