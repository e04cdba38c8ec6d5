package reconciler

import (
	"context"
	"slices"
	"strings"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/redact"
	"github.com/sluice-gitops/sluice/store"
)

// carryNameSecrets hands on the previous run's secrets for as long as a name in the inventory holds them.
// The run that deletes such an object names it, and may no longer have the secret among its own inputs.
func carryNameSecrets(ctx context.Context, object controller.Object, previous *controller.Run, inputs *stages.Payloads) error {
	known, err := stages.ReadSecrets(ctx, previous.Payloads())
	if store.Lost(err) {
		return nil
	}
	secrets := known.Secrets()
	if err != nil || len(secrets) == 0 {
		return err
	}
	names := inventoryText(object)
	secrets = slices.DeleteFunc(secrets, func(secret string) bool {
		return !redact.Distinctive(secret) || !strings.Contains(names, strings.ToLower(secret))
	})
	if len(secrets) == 0 {
		return nil
	}
	return stages.NameSecretsSlot.Put(ctx, inputs, secrets)
}

// inventoryText returns the ids in an object's inventory, one a line and in lower case.
func inventoryText(object controller.Object) string {
	var ids []string
	if k, is := object.(*api.Kustomization); is && k.Status.Inventory != nil {
		for _, entry := range k.Status.Inventory.Entries {
			ids = append(ids, entry.ID)
		}
	}
	if release, is := object.(*api.HelmRelease); is && release.Status.Inventory != nil {
		for _, entry := range release.Status.Inventory.Entries {
			ids = append(ids, entry.ID)
		}
	}
	return strings.ToLower(strings.Join(ids, "\n"))
}
