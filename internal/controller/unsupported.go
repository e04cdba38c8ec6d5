package controller

import (
	"slices"

	"github.com/sluice-gitops/sluice/api"
)

// unsupportedReason stalls an object that sets a field which Sluice does not honour.
// Fetch gives the same reason for a source's fields.
const unsupportedReason = "Unsupported"

// refuseUnsupported returns an [obstacle] that names such a field. To ignore it
// would ask a key service as someone else.
func refuseUnsupported(spec *api.KustomizationSpec) error {
	if spec.Decryption != nil && spec.Decryption.ServiceAccountName != "" {
		return &obstacle{unsupportedReason, "Sluice does not support spec.decryption.serviceAccountName, so nothing is applied or pruned"}
	}
	if spec.HasAgent() && slices.ContainsFunc(spec.Patches, func(patch api.Patch) bool { return patch.Live }) {
		return &obstacle{unsupportedReason, "an agent does not support live patches, so nothing is applied or pruned"}
	}
	return nil
}
