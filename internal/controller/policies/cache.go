package policies

import (
	"context"

	"k8s.io/apimachinery/pkg/types"

	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/policy"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
)

// The keys of [controller.Env.PolicyFiles].
type (
	policyFilesKey struct{ tree string }
	draftFilesKey  struct{ tree, paths string }
	manifestKey    struct{ digest, name string }
	digestKey      struct{ spec, objects, liveTexts string }
	shownTreeKey   struct {
		source  types.UID
		version sourcespec.Version
	}
	leftBehindKey struct{ namespace, run string }
	renderKey     struct{ objects string }
)

// cached returns what compute gives, which depends only on the key.
func cached[T any](env *controller.Env, key any, compute func() (T, error)) (T, error) {
	known, _ := env.PolicyFiles.Get(key)
	if value, found := known.(T); found {
		return value, nil
	}
	value, err := compute()
	if err == nil {
		env.PolicyFiles.Add(key, value)
	}
	return value, err
}

// RenderDigest returns what status.appliedDigest says once a run has applied its render, or "" if the log has lost that.
// Every reconcile asks, so the spec is read once for each render.
func RenderDigest(ctx context.Context, env *controller.Env, run *controller.Run) (string, error) {
	payloads := run.Payloads()
	key := digestKey{stages.SpecSlot.Digest(payloads), stages.ObjectsSlot.Digest(payloads), stages.LiveTextsSlot.Digest(payloads)}
	known, _ := env.PolicyFiles.Get(key)
	if digest, found := known.(string); found {
		return digest, nil
	}
	spec, found, err := controller.Payload(ctx, run, stages.SpecSlot)
	if !found {
		return "", err
	}
	digest := policy.Digest(payloads, policy.SettingsOf(spec))
	env.PolicyFiles.Add(key, digest)
	return digest, nil
}
