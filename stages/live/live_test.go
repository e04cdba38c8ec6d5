package live

import (
	"errors"
	"strings"
	"testing"

	"github.com/fluxcd/pkg/apis/kustomize"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
	"github.com/sluice-gitops/sluice/stages/kit/redact"
)

func TestTargetOfAPatch(t *testing.T) {
	const document = "{apiVersion: apps/v1, kind: Deployment, metadata: {name: web, namespace: shop}}"
	for name, test := range map[string]struct {
		text   string
		target *kustomize.Selector
		// want is nil for a patch that is refused.
		want *kustomize.Selector
	}{
		"its own target":          {document, &kustomize.Selector{Kind: "Service"}, &kustomize.Selector{Kind: "Service"}},
		"the document's object":   {document, nil, &kustomize.Selector{Group: "apps", Version: "v1", Kind: "Deployment", Namespace: "shop", Name: "web"}},
		"a document with no name": {"{apiVersion: v1, kind: Service}", nil, nil},
		"two documents":           {document + "\n---\n" + document, nil, nil},
		"operations alone":        {"[{op: remove, path: /spec}]", nil, nil},
		"a target with no kind":   {document, &kustomize.Selector{Name: "web"}, nil},
		"a pattern of kinds":      {document, &kustomize.Selector{Kind: "Service|Pod"}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			got, err := targetOf(test.text, test.target)
			require.Equal(t, test.want, got)
			require.Equal(t, test.want == nil, err != nil, err)
		})
	}
}

func TestKindOfATarget(t *testing.T) {
	versions := []schema.GroupVersion{{Version: "v1"}, {Group: "a.example", Version: "v1"}, {Group: "b.example", Version: "v1"}}
	mapper := apimeta.NewDefaultRESTMapper(versions)
	for _, kind := range []schema.GroupVersionKind{
		versions[0].WithKind("Service"), versions[1].WithKind("Service"), versions[1].WithKind("Widget"), versions[2].WithKind("Widget"),
	} {
		mapper.Add(kind, apimeta.RESTScopeNamespace)
	}
	for name, test := range map[string]struct {
		target  kustomize.Selector
		want    string
		message string
	}{
		"the core group wins":       {target: kustomize.Selector{Kind: "Service"}, want: "Service"},
		"a group decides":           {target: kustomize.Selector{Kind: "Widget", Group: "b.example"}, want: "Widget.b.example"},
		"two groups are ambiguous":  {target: kustomize.Selector{Kind: "Widget"}, message: "set target.group"},
		"an unknown kind is absent": {target: kustomize.Selector{Kind: "Gadget"}},
		"case matters":              {target: kustomize.Selector{Kind: "service"}},
	} {
		t.Run(name, func(t *testing.T) {
			mapping, err := mappingOf(mapper, &test.target)
			if test.message != "" {
				require.ErrorContains(t, err, test.message)
				return
			}
			require.NoError(t, err)
			var got string
			if mapping != nil {
				got = mapping.GroupVersionKind.GroupKind().String()
			}
			require.Equal(t, test.want, got)
		})
	}
}

func TestOnlyLiteralNamesNarrowAList(t *testing.T) {
	namespaced := &apimeta.RESTMapping{Scope: apimeta.RESTScopeNamespace}
	literal := &kustomize.Selector{Namespace: "shop", Name: "web", LabelSelector: "tier=front"}
	options := listOptions(literal, namespaced)
	require.Equal(t, "shop", options.Namespace)
	require.Equal(t, "metadata.name=web", options.FieldSelector.String())
	require.Equal(t, "tier=front", options.LabelSelector.String())
	require.Empty(t, listOptions(literal, &apimeta.RESTMapping{Scope: apimeta.RESTScopeRoot}).Namespace)

	options = listOptions(&kustomize.Selector{Namespace: "shop-.*", Name: "web|api"}, namespaced)
	require.Empty(t, options.Namespace)
	require.Nil(t, options.FieldSelector)
}

func TestUnconfirmedEditsAreBoundedAndTheWrittenOneStays(t *testing.T) {
	edit := func(n int) jsondoc.Edit { return jsondoc.Edit{After: map[string]any{"n": n}} }
	var edits []jsondoc.Edit
	for n := range 10 {
		edits = withEdit(edits, edit(n))
	}
	require.Equal(t, []jsondoc.Edit{edit(9), edit(8), edit(7), edit(0)}, edits)
}

func TestErrorsOfTheAPIServer(t *testing.T) {
	rejected := apierrors.NewInvalid(schema.GroupKind{Kind: "Secret"}, "a", field.ErrorList{field.Invalid(field.NewPath("data"), "sesame", "bad")})
	for name, test := range map[string]struct {
		err       error
		isSecret  bool
		message   string
		permanent bool
		quotes    bool
	}{
		"an invalid object":    {rejected, false, "Invalid value", true, true},
		"an invalid Secret":    {rejected, true, "refuses the fields [data]", true, false},
		"a denied Secret":      {errors.New("the webhook denied the request: sesame"), true, "admission denies it", true, false},
		"a missing right":      {apierrors.NewForbidden(schema.GroupResource{}, "a", errors.New("no right")), false, "no right", true, false},
		"an outage":            {apierrors.NewServiceUnavailable("down"), false, "down", false, false},
		"a substituted secret": {errors.New("cannot use variable-value"), false, "cannot use " + redact.Mask, false, false},
	} {
		t.Run(name, func(t *testing.T) {
			err := redactedFailure(updateError("Kind/shop/a", test.isSecret, test.err), redact.New("variable-value"))
			require.ErrorContains(t, err, "live patch of Kind/shop/a")
			require.ErrorContains(t, err, test.message)
			require.Equal(t, test.quotes, strings.Contains(err.Error(), "sesame"))
			_, permanent := errors.AsType[*stages.Failure](err)
			require.Equal(t, test.permanent, permanent)
		})
	}
}

func TestFieldManagerFitsTheAPIServersLimit(t *testing.T) {
	require.Equal(t, "sluice-live/shop/app", fieldManager(&stages.Job{Namespace: "shop", Name: "app"}))
	require.Len(t, fieldManager(&stages.Job{Namespace: "shop", Name: strings.Repeat("a", 253)}), 128)
}
