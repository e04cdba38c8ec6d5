package reconciler

import (
	"context"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
	"github.com/sluice-gitops/sluice/stages/kit/redact"
)

// substitutedSecrets returns the secret variables of an object's ancestors that occur in its spec. It stands
// in for the parent's render while the log has none, as after a move from Flux or the loss of the store.
func substitutedSecrets(ctx context.Context, env *controller.Env, object client.Object) ([]string, error) {
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
	if err != nil {
		return nil, err
	}
	spec := strings.Join(redact.ScalarsOf(fields["spec"]), "\n")
	var secrets []string
	seen := map[client.ObjectKey]bool{} // the root is often its own parent
	for name, found := kubeobj.ParentOf(object); found && !seen[name]; name, found = kubeobj.ParentOf(object) {
		seen[name] = true
		parent := &api.Kustomization{}
		if err := env.Client.Get(ctx, name, parent); client.IgnoreNotFound(err) != nil {
			return nil, err
		}
		values, err := secretVariables(ctx, env, parent)
		if err != nil {
			return nil, err
		}
		secrets = append(secrets, values...)
		object = parent
	}
	return slices.DeleteFunc(secrets, func(value string) bool { return !redact.Distinctive(value) || !strings.Contains(spec, value) }), nil
}

// secretVariables returns the secret values in a Kustomization's substituteFrom.
func secretVariables(ctx context.Context, env *controller.Env, k *api.Kustomization) (values []string, err error) {
	if k.Spec.PostBuild == nil {
		return nil, nil
	}
	for _, from := range k.Spec.PostBuild.SubstituteFrom {
		data, err := ReadData(ctx, env, k.Namespace, controller.Reference{Kind: from.Kind, Name: from.Name})
		if err != nil && !apierrors.IsNotFound(err) {
			return nil, err
		}
		for _, variable := range data {
			if variable.Secret || from.Kind == controller.SecretKind {
				values = append(values, strings.ReplaceAll(variable.Value, "\n", "")) // substitution drops line breaks
			}
		}
	}
	return values, nil
}
