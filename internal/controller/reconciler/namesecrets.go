package reconciler

import (
	"context"
	"slices"
	"strings"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
	"github.com/sluice-gitops/sluice/stages/kit/redact"
	"github.com/sluice-gitops/sluice/store"
)

// carryNameSecrets hands on the secrets that names in the inventory hold. The run that deletes such an
// object names it, and may no longer have the secret among its own inputs.
func carryNameSecrets(ctx context.Context, object controller.Object, previous *controller.Run, inputs *stages.Payloads) error {
	inventory := managedNames(object)
	known, err := stages.ReadSecrets(ctx, previous.Payloads())
	if err != nil && !store.Lost(err) {
		return err
	}
	names := strings.ToLower(strings.Join(inventory, "\n"))
	secrets := slices.DeleteFunc(known.Secrets(), func(secret string) bool {
		return !redact.Distinctive(secret) || !strings.Contains(names, strings.ToLower(secret))
	})
	secrets = append(secrets, maskedParts(controller.ApplierOf(object).Runs.Masking, inventory)...)
	if len(secrets) == 0 {
		return nil
	}
	return stages.NameSecretsSlot.Put(ctx, inputs, slices.Compact(slices.Sorted(slices.Values(secrets))))
}

// managedNames names the objects of the inventory, and a release's leftovers.
func managedNames(object controller.Object) []string {
	entries := slices.Clone(controller.ApplierOf(object).Inventory())
	if release, ok := object.(*api.HelmRelease); ok {
		for _, id := range release.Status.Leftovers {
			entries = append(entries, kustomizev1.ResourceRef{ID: id})
		}
	}
	return kubeobj.InventoryNames(entries)
}

// maskedParts returns what the masks hide of the names. It needs no log.
func maskedParts(masking *api.Masking, names []string) (parts []string) {
	for _, name := range names {
		shown := masking.Show(name)
		if shown == name {
			continue
		}
		if match := redact.Pattern(shown).FindStringSubmatch(name); match != nil {
			parts = append(parts, match[1:]...)
		}
	}
	return parts
}
