package schema

import (
	"reflect"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	storagev1 "k8s.io/api/storage/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// limitsOfTypes has the required fields and the enums of common types, which the Go types have only in comments.
func limitsOfTypes() map[reflect.Type]props {
	limits := map[reflect.Type]props{}
	require := func(example any, fields ...string) { limits[reflect.TypeOf(example)] = props{Required: fields} }
	require(appsv1.Deployment{}, "spec")
	require(appsv1.DeploymentSpec{}, "selector", "template")
	require(appsv1.StatefulSetSpec{}, "selector", "template")
	require(appsv1.DaemonSetSpec{}, "selector", "template")
	require(autoscalingv2.HorizontalPodAutoscalerSpec{}, "scaleTargetRef", "maxReplicas")
	require(autoscalingv2.CrossVersionObjectReference{}, "kind", "name")
	require(batchv1.CronJobSpec{}, "schedule", "jobTemplate")
	require(batchv1.JobSpec{}, "template")
	require(corev1.ConfigMapKeySelector{}, "key")
	require(corev1.Container{}, "name", "image")
	require(corev1.ContainerPort{}, "containerPort")
	require(corev1.EnvVar{}, "name")
	require(corev1.HTTPGetAction{}, "port")
	require(corev1.KeyToPath{}, "key", "path")
	require(corev1.NodeSelectorRequirement{}, "key", "operator")
	require(corev1.PersistentVolumeClaimVolumeSource{}, "claimName")
	require(corev1.PodAffinityTerm{}, "topologyKey")
	require(corev1.PodSpec{}, "containers")
	require(corev1.SecretKeySelector{}, "key")
	require(corev1.ServicePort{}, "port")
	require(corev1.TCPSocketAction{}, "port")
	require(corev1.TopologySpreadConstraint{}, "maxSkew", "topologyKey", "whenUnsatisfiable")
	require(corev1.Volume{}, "name")
	require(corev1.VolumeMount{}, "name", "mountPath")
	require(metav1.LabelSelectorRequirement{}, "key", "operator")
	require(networkingv1.HTTPIngressPath{}, "pathType", "backend")
	require(networkingv1.IngressServiceBackend{}, "name", "port")
	require(rbacv1.ClusterRoleBinding{}, "roleRef")
	require(rbacv1.PolicyRule{}, "verbs")
	require(rbacv1.RoleBinding{}, "roleRef")
	require(rbacv1.RoleRef{}, "kind", "name")
	require(rbacv1.Subject{}, "kind", "name")
	require(storagev1.StorageClass{}, "provisioner")

	allow(limits, appsv1.RecreateDeploymentStrategyType, appsv1.RollingUpdateDeploymentStrategyType)
	allow(limits, appsv1.OrderedReadyPodManagement, appsv1.ParallelPodManagement)
	allow(limits, batchv1.AllowConcurrent, batchv1.ForbidConcurrent, batchv1.ReplaceConcurrent)
	allow(limits, corev1.DNSClusterFirst, corev1.DNSClusterFirstWithHostNet, corev1.DNSDefault, corev1.DNSNone)
	allow(limits, corev1.ProtocolTCP, corev1.ProtocolUDP, corev1.ProtocolSCTP)
	allow(limits, corev1.PullAlways, corev1.PullIfNotPresent, corev1.PullNever)
	allow(limits, corev1.ReadWriteOnce, corev1.ReadWriteOncePod, corev1.ReadWriteMany, corev1.ReadOnlyMany)
	allow(limits, corev1.RestartPolicyAlways, corev1.RestartPolicyOnFailure, corev1.RestartPolicyNever)
	allow(limits, corev1.ServiceTypeClusterIP, corev1.ServiceTypeNodePort, corev1.ServiceTypeLoadBalancer, corev1.ServiceTypeExternalName)
	allow(limits, corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule, corev1.TaintEffectNoExecute)
	allow(limits, corev1.URISchemeHTTP, corev1.URISchemeHTTPS)
	allow(limits, metav1.LabelSelectorOpIn, metav1.LabelSelectorOpNotIn, metav1.LabelSelectorOpExists, metav1.LabelSelectorOpDoesNotExist)
	allow(limits, networkingv1.PathTypeExact, networkingv1.PathTypePrefix, networkingv1.PathTypeImplementationSpecific)
	allow(limits, networkingv1.PolicyTypeIngress, networkingv1.PolicyTypeEgress)
	return limits
}

// allow also allows the empty text, which stands for the default.
func allow[Enum ~string](limits map[reflect.Type]props, values ...Enum) {
	var schema props
	for _, value := range append(values, "") {
		schema.Enum = append(schema.Enum, apiextensionsv1.JSON{Raw: []byte(strconv.Quote(string(value)))})
	}
	limits[reflect.TypeFor[Enum]()] = schema
}
