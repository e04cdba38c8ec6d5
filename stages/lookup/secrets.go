package lookup

import (
	"context"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/stages/kit/helmspec"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
	"github.com/sluice-gitops/sluice/stages/kit/redact"
	"github.com/sluice-gitops/sluice/stages/kit/secrecy"
)

// Marker fills in the secrets of each answer to a lookup.
type Marker func(ctx context.Context, lookups []helmspec.Answer) error

// NewMarker takes a reader of the Kustomizations and HelmReleases that own the objects which a template finds.
func NewMarker(owners client.Reader) Marker {
	return func(ctx context.Context, lookups []helmspec.Answer) error {
		return markSecrets(ctx, secrecy.NewJudge(owners), lookups)
	}
}

// markSecrets records the values of each object that was found, if its owner or a live patch may have put a secret in it.
func markSecrets(ctx context.Context, judge *secrecy.Judge, lookups []helmspec.Answer) error {
	for i := range lookups {
		var values []string
		for _, found := range lookups[i].Objects() {
			object := &unstructured.Unstructured{Object: found}
			mayHold, err := judge.MayHoldSecrets(ctx, object)
			if err != nil {
				return err
			}
			if mayHold || secrecy.IsLivePatched(object, "") {
				values = append(values, valuesOf(object)...)
			}
		}
		lookups[i].Secrets = slices.Compact(slices.Sorted(slices.Values(values)))
	}
	return nil
}

// valuesOf leaves out what the API server writes, and what the template needed to know to ask for the object.
func valuesOf(object *unstructured.Unstructured) []string {
	content := maps.Clone(object.Object)
	for _, field := range []string{"apiVersion", "kind", "status"} {
		delete(content, field)
	}
	content["metadata"], _, _ = unstructured.NestedFieldNoCopy(object.Object, "metadata", "annotations")
	name := kubeobj.NameOf(object)
	return slices.DeleteFunc(redact.ScalarsOf(content), func(value string) bool {
		return !utf8.ValidString(value) || slices.Contains(strings.Split(name, "/"), value)
	})
}
