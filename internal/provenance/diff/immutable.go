package diff

import (
	"slices"
	"strings"

	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

// immutableFields lists the immutable fields of a built-in kind that a repository is likely to change.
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

// immutableChange returns the first immutable field that changes touch, or "".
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

// MarkImmutable notes that the difference changes an immutable field of o.
func (d *Difference) MarkImmutable(o *provenance.Object, why string) {
	switch {
	case o.Run().IsRelease():
		d.Action = Refuse
		d.Cause = why + ", so the upgrade would fail"
	case o.Run().Spec.Kustomization.Force || o.HasFluxMarker("/force", "enabled"):
		kind, _ := o.Resource()
		d.LosesData = kubeobj.HoldsData(kind)
		d.Action = Recreate
		d.Cause = why + ", so force deletes the object and creates it again"
	default:
		d.Action = Refuse
		d.Cause = why + ", and force is off"
	}
}
