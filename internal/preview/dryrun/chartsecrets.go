package dryrun

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
	"github.com/sluice-gitops/sluice/stages/kit/redact"
)

// addValues adds the values of the Secrets in a HelmRelease's valuesFrom.
func (f *secretFinder) addValues(ctx context.Context, secrets *provenance.ClusterSecrets, live *unstructured.Unstructured) error {
	var release helmv2.HelmRelease
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(live.Object, &release); err != nil {
		return err
	}
	for _, from := range release.Spec.ValuesFrom {
		data, err := f.secretData(ctx, from.Kind, client.ObjectKey{Namespace: release.Namespace, Name: from.Name})
		if err != nil {
			return err
		}
		text := data[from.GetValuesKey()]
		if from.TargetPath != "" { // it may be quoted, or be a list such as {a,b}
			secrets.Values = append(secrets.Values, text)
			secrets.Values = append(secrets.Values, strings.Split(strings.Trim(text, "\"'{}\n"), ",")...)
		}
		var values any
		if filetree.CheckYAML([]byte(text)) == nil && yaml.Unmarshal([]byte(text), &values) == nil {
			secrets.Values = append(secrets.Values, redact.ScalarsOf(values)...)
		}
	}
	return nil
}

// secretsLookedUpBy returns the data of the Secrets that the run's chart asks for. In a preview, the lookups found nothing.
// The deployed chart may have asked for others, so all Secrets of the release's namespace count.
func (f *secretFinder) secretsLookedUpBy(ctx context.Context, run *provenance.Run) (secrets provenance.ClusterSecrets, err error) {
	if known, asked := f.lookedUp[run]; asked || !run.IsRelease() {
		return known, nil
	}
	for _, name := range run.SecretLookups() {
		found, err := f.lookUp(ctx, name)
		if err != nil {
			return secrets, err
		}
		secrets.Values = append(secrets.Values, found...)
	}
	nearby, err := f.lookUp(ctx, types.NamespacedName{Namespace: run.ReleaseNamespace()})
	if err != nil {
		return secrets, err
	}
	secrets.Values = append(secrets.Values, slices.DeleteFunc(nearby, func(value string) bool { return !redact.Distinctive(value) })...)
	f.lookedUp[run] = secrets
	return secrets, nil
}

// lookUp returns the values of one Secret or, for an empty name, of a namespace's Secrets other than Helm's own.
func (f *secretFinder) lookUp(ctx context.Context, name types.NamespacedName) (values []string, err error) {
	if name.Name != "" {
		data, err := f.secretData(ctx, secretKind, name)
		return slices.Collect(maps.Values(data)), err
	}
	list := &unstructured.UnstructuredList{}
	list.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("SecretList"))
	withoutReleases := client.MatchingFieldsSelector{Selector: fields.OneTermNotEqualSelector("type", "helm.sh/release.v1")}
	if err := f.cluster.List(ctx, list, client.InNamespace(name.Namespace), withoutReleases); ignoreForbidden(err) != nil {
		return nil, fmt.Errorf("listing the Secrets that a chart may look up: %w", err)
	}
	for _, secret := range list.Items {
		values = append(values, redact.SecretData(secret.Object)...)
	}
	return values, nil
}
