package view

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/sluice-gitops/sluice/internal/provenance"
)

// shortNames returns the kinds that kubectl's short names stand for, in Kubernetes and in Flux.
func shortNames() map[string]string {
	return map[string]string{
		"cj": "CronJob", "cm": "ConfigMap", "crd": "CustomResourceDefinition", "crds": "CustomResourceDefinition", "deploy": "Deployment",
		"ds": "DaemonSet", "ep": "Endpoints", "hpa": "HorizontalPodAutoscaler", "ing": "Ingress", "limits": "LimitRange",
		"netpol": "NetworkPolicy", "ns": "Namespace", "pc": "PriorityClass", "pdb": "PodDisruptionBudget", "po": "Pod",
		"pv": "PersistentVolume", "pvc": "PersistentVolumeClaim", "quota": "ResourceQuota", "rc": "ReplicationController",
		"rs": "ReplicaSet", "sa": "ServiceAccount", "sc": "StorageClass", "sts": "StatefulSet", "svc": "Service",
		"ks": "Kustomization", "hr": "HelmRelease", "gitrepo": "GitRepository", "ocirepo": "OCIRepository",
		"helmrepo": "HelmRepository", "hc": "HelmChart", "rset": "ResourceSet",
	}
}

// withKind returns a query for an object, with its kind in place of a short name, a plural or a name with a group.
func (s Scope) withKind(query string) string {
	written, rest, _ := strings.Cut(query, "/")
	resource, group, _ := strings.Cut(strings.ToLower(written), ".")
	found := shortNames()[resource]
	for _, run := range s.Runs {
		for _, o := range run.Run.AllObjects() {
			kind, _ := o.Resource()
			if strings.EqualFold(kind.Kind, written) {
				return query
			}
			if strings.HasPrefix(kind.Group, group) && isResourceOf(resource, kind) {
				found = kind.Kind
			}
			if declared := kindWithShortName(o, resource); found == "" {
				found = declared
			}
		}
	}
	if found == "" {
		return query
	}
	return found + "/" + rest
}

func isResourceOf(resource string, kind schema.GroupKind) bool {
	plural, singular := meta.UnsafeGuessKindToResource(kind.WithVersion(""))
	return resource == plural.Resource || resource == singular.Resource
}

// kindWithShortName returns the kind that a CRD gives the short name to, or "".
func kindWithShortName(crd *provenance.Object, name string) string {
	if kind, _ := crd.Resource(); kind.Kind != "CustomResourceDefinition" || crd.Final == nil {
		return ""
	}
	names, _, _ := unstructured.NestedStringSlice(crd.Final.Object, "spec", "names", "shortNames")
	if !slices.Contains(names, name) {
		return ""
	}
	kind, _, _ := unstructured.NestedString(crd.Final.Object, "spec", "names", "kind")
	return kind
}
