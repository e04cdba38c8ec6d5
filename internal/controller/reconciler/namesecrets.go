package reconciler

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/redact"
	"github.com/sluice-gitops/sluice/store"
)

// carryNameSecrets hands on the secrets that names in the inventory hold. The run that deletes such an
// object names it, and may no longer have the secret among its own inputs.
func carryNameSecrets(ctx context.Context, object controller.Object, previous *controller.Run, inputs *stages.Payloads) error {
	inventory, _ := listsOf(object)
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

// maskedParts returns what the masks hide of the names. It needs no log.
func maskedParts(masking *api.Masking, names []string) (parts []string) {
	for _, name := range names {
		shown := masking.Show(name)
		if shown == name {
			continue
		}
		pattern := regexp.MustCompile("^" + strings.ReplaceAll(regexp.QuoteMeta(shown), regexp.QuoteMeta(redact.Mask), "(.+)") + "$")
		if match := pattern.FindStringSubmatch(name); match != nil {
			parts = append(parts, match[1:]...)
		}
	}
	return parts
}
