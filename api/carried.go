package api

import "encoding/json"

// CarriedAnnotation is on a HelmRelease whose last post-renderer holds patches
// with "charts: true". It is a JSON list of [CarriedPatch], one for each. An
// annotation, since helm-controller's CRD would refuse a field.
const CarriedAnnotation = "sluice.gitops/carried-patches"

// CarriedPatch says where a Kustomization's patch that is now a HelmRelease's was declared.
type CarriedPatch struct {
	PatchOrigin `json:",inline"`
	Optional    bool `json:"optional,omitempty"`
}

// CarriedPatches reads [CarriedAnnotation]. A damaged one counts as none: the patches still run.
func CarriedPatches(annotations map[string]string) []CarriedPatch {
	var carried []CarriedPatch
	if json.Unmarshal([]byte(annotations[CarriedAnnotation]), &carried) != nil {
		return nil
	}
	return carried
}
