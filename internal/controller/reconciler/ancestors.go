package reconciler

import (
	"context"
	"slices"
	"strings"
	"unicode/utf8"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/policies"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/redact"
)

// AssumeSecrets adds to origins the secrets that ancestors may have put in the spec of object. It stands in for
// the parent's render where the log has none, as after a move from Flux, or where that render has other values.
// Written is object, or its Fleet. Rendered is object in that render, or nil.
func AssumeSecrets(ctx context.Context, env *controller.Env, origins stages.Origins, written, object, rendered client.Object) error {
	ancestors, err := policies.AncestorsOf(ctx, env, written)
	if err != nil {
		return err
	}
	var variables []string
	hasSecrets := false
	for _, ancestor := range ancestors {
		values, err := secretVariables(ctx, env, ancestor)
		if err != nil {
			return err
		}
		variables = append(variables, values...)
		hasSecrets = hasSecrets || len(values) > 0 || namesSecrets(ancestor)
	}
	if hasSecrets {
		assumeSecrets(origins, variables, object, rendered)
	}
	return nil
}

// assumeSecrets marks each value that rendered does not vouch for, and the variables that occur anywhere in the spec.
func assumeSecrets(origins stages.Origins, variables []string, object, rendered client.Object) {
	spec := strings.Join(redact.ScalarsOf(specOf(object)), "\n")
	secrets := slices.DeleteFunc(variables, func(value string) bool { return !redact.Distinctive(value) || !strings.Contains(spec, value) })
	for pointer, value := range unvouchedValues(object, rendered) {
		origin := stages.Spec{Origins: origins}.Origin(pointer)
		origin.Secret = true
		origins[pointer] = origin
		secrets = append(secrets, redact.ScalarsOf(value)...)
	}
	addSecrets(origins, secrets)
}

// addSecrets adds to the secrets of the whole spec.
func addSecrets(origins stages.Origins, secrets []string) {
	secrets = slices.DeleteFunc(secrets, func(value string) bool { return value == "" || !utf8.ValidString(value) })
	if len(secrets) == 0 {
		return
	}
	whole := origins[""]
	whole.Secrets = slices.Compact(slices.Sorted(slices.Values(slices.Concat(whole.Secrets, secrets))))
	origins[""] = whole
}

// namesSecrets reports whether a Kustomization decrypts, or takes variables from a Secret.
func namesSecrets(k *api.Kustomization) bool {
	isSecret := func(from kustomizev1.SubstituteReference) bool { return from.Kind == controller.SecretKind }
	substitutes := k.Spec.PostBuild != nil && slices.ContainsFunc(k.Spec.PostBuild.SubstituteFrom, isSecret)
	return k.Spec.Decryption != nil || substitutes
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
