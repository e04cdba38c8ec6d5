package diff

import (
	"slices"
	"strings"

	"github.com/sluice-gitops/sluice/internal/provenance"
)

// immutableFields are the built-in kinds' fields that cannot change, as far as a repository is likely to try.
func immutableFields(old *provenance.Object) []string {
	kind := old.Identity().ID.Kind
	if immutable, _ := old.Value("/immutable"); immutable == true {
		return []string{"/data", "/stringData", "/binaryData", "/immutable", "/type"}
	}
	return map[string][]string{
		"Deployment":               {"/spec/selector"},
		"DaemonSet":                {"/spec/selector"},
		"ReplicaSet":               {"/spec/selector"},
		"StatefulSet":              {"/spec/selector", "/spec/serviceName", "/spec/volumeClaimTemplates", "/spec/podManagementPolicy"},
		"Job":                      {"/spec/selector", "/spec/template", "/spec/completionMode"},
		"Service":                  {"/spec/clusterIP"},
		"Secret":                   {"/type"},
		"PersistentVolumeClaim":    {"/spec/storageClassName", "/spec/accessModes", "/spec/volumeMode", "/spec/selector", "/spec/dataSource"},
		"RoleBinding":              {"/roleRef"},
		"ClusterRoleBinding":       {"/roleRef"},
		"StorageClass":             {"/provisioner", "/parameters", "/reclaimPolicy", "/volumeBindingMode"},
		"PriorityClass":            {"/value", "/preemptionPolicy"},
		"IngressClass":             {"/spec/controller"},
		"CustomResourceDefinition": {"/spec/scope", "/spec/group"},
	}[kind]
}

func immutableChange(old *provenance.Object, changes []CausedChange) string {
	if group := old.Identity().ID.Group; strings.Contains(group, ".") && !strings.HasSuffix(group, ".k8s.io") {
		return ""
	}
	for _, field := range immutableFields(old) {
		if slices.ContainsFunc(changes, func(c CausedChange) bool { return strings.HasPrefix(c.Field+"/", field+"/") }) {
			return field
		}
	}
	return ""
}
