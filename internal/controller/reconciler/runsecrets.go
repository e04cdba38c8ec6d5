package reconciler

import (
	"cmp"
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
	"github.com/sluice-gitops/sluice/stages/kit/redact"
	"github.com/sluice-gitops/sluice/store"
)

// runSecrets is what a run knows of the secrets in objects. The zero value knows nothing.
type runSecrets struct {
	known bool
	// holds says of each rendered object, by name, whether it holds a secret. It is nil without a render.
	holds map[string]bool
	// inNames masks the secrets that the render put in names. anywhere masks all that are long enough to recognize.
	inNames, anywhere redact.Redactor
	// applied says that the cluster has the render.
	applied bool
	from    secretsKey
}

// secretsKey has the digests of the payloads that runSecrets follow from.
type secretsKey [7]string

func readRunSecrets(ctx context.Context, env *controller.Env, object controller.Object, run *controller.Run) (_ runSecrets, err error) {
	defer controller.RecoverAsError(ctx, &err)
	render, hasRender := run.Render()
	payloads := run.Inputs()
	if hasRender {
		payloads = env.Engine.Payloads(render)
	}
	key := secretsKey{
		stages.ObjectsSlot.Digest(payloads), stages.VariablesSlot.Digest(payloads), stages.OriginsSlot.Digest(payloads), stages.DecryptionSlot.Digest(payloads),
		stages.ValuesSlot.Digest(payloads), stages.AnswersSlot.Digest(payloads), stages.NameSecretsSlot.Digest(payloads),
	}
	cached, _ := env.RenderedSecrets.Get(object.GetUID())
	if secrets, found := cached.(runSecrets); found && secrets.from == key {
		return secrets, nil
	}
	all, err := stages.ReadSecrets(ctx, payloads)
	secrets := runSecrets{known: true, from: key}
	secrets.anywhere = redact.New(slices.DeleteFunc(all.Secrets(), func(secret string) bool { return !redact.Distinctive(secret) })...)
	if err == nil && hasRender && stages.ObjectsSlot.IsSet(payloads) {
		secrets.holds, secrets.inNames, err = judgeRender(ctx, env, object, render, len(all.Secrets()) > 0)
	}
	if store.Lost(err) {
		return runSecrets{}, nil // the status keeps what it has
	}
	if err != nil {
		return runSecrets{}, err
	}
	env.RenderedSecrets.Add(object.GetUID(), secrets)
	return secrets, nil
}

func judgeRender(ctx context.Context, env *controller.Env, object controller.Object, render store.Entry, hasSecrets bool) (holds map[string]bool, inNames redact.Redactor, _ error) {
	payloads := env.Engine.Payloads(render)
	objects, err := stages.ObjectsSlot.Get(ctx, payloads)
	if err != nil {
		return nil, inNames, err
	}
	holders := make([]bool, len(objects))
	isSecret := func(rendered *unstructured.Unstructured) bool { return rendered.GetKind() == controller.SecretKind }
	if hasSecrets || slices.ContainsFunc(objects, isSecret) { // otherwise the record need not be read
		record := &provenance.Run{}
		if err := record.Load(ctx, payloads); err != nil {
			return nil, inNames, err
		}
		for i, rendered := range record.Rendered() {
			holders[i] = rendered.HoldsSecrets()
		}
		inNames = record.NameRedactor()
	}
	var fallback string
	if release, is := object.(*api.HelmRelease); is {
		fallback = release.Flux().GetReleaseNamespace()
	}
	holds = map[string]bool{}
	for i, rendered := range objects {
		// The inventory has no namespace for a kind that has none, which a render cannot know.
		for _, namespace := range []string{cmp.Or(rendered.GetNamespace(), fallback), ""} {
			name := kubeobj.ObjectName(rendered.GetKind(), namespace, rendered.GetName())
			holds[name] = holds[name] || holders[i]
		}
	}
	return holds, inNames, nil
}
