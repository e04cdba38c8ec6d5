package live

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	fluxkustomize "github.com/fluxcd/pkg/apis/kustomize"
	"github.com/fluxcd/pkg/ssa/jsondiff"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/stages/kit/selector"
	"github.com/sluice-gitops/sluice/stages/kit/yamlpos"
)

const (
	// MaxObjects bounds what one Kustomization's live patches may select.
	MaxObjects = 500
	pageSize   = 200
)

// plainName matches a value that is treated as a literal name, even though a dot is a wildcard in a pattern.
var plainName = regexp.MustCompile(`^[\w.:-]+$`)

// targetOf returns a patch's target, or one for the object that its document names.
func targetOf(text string, target *fluxkustomize.Selector) (*fluxkustomize.Selector, error) {
	if documents, _ := yamlpos.Documents(text); target == nil && len(documents) == 1 {
		version, _ := schema.ParseGroupVersion(yamlpos.Text(documents[0], "apiVersion"))
		target = &fluxkustomize.Selector{
			Group: version.Group, Version: version.Version, Kind: yamlpos.Text(documents[0], "kind"),
			Namespace: yamlpos.Text(documents[0], "metadata", "namespace"), Name: yamlpos.Text(documents[0], "metadata", "name"),
		}
		if target.Name == "" {
			target = nil
		}
	}
	if target == nil || !plainName.MatchString(target.Kind) {
		return nil, errors.New("a live patch needs a target with one kind, or one document that names its object")
	}
	return target, nil
}

// selectObjects returns the objects that target selects in the cluster. named is set if the target came from the
// patch's own document.
func selectObjects(ctx context.Context, cluster client.Client, target *fluxkustomize.Selector, named bool) ([]*unstructured.Unstructured, error) {
	if err := selector.Check(target); err != nil {
		return nil, invalid(err)
	}
	pattern, err := jsondiff.NewSelectorRegex(selector.From(target))
	if err != nil {
		return nil, invalid(err)
	}
	mapping, err := mappingOf(cluster.RESTMapper(), target)
	if mapping == nil {
		return nil, err
	}
	if named && target.Namespace == "" && mapping.Scope.Name() == apimeta.RESTScopeNameNamespace {
		return nil, invalid(fmt.Errorf("the patch names the %s %s, and needs its metadata.namespace too", target.Kind, target.Name))
	}
	options := listOptions(target, mapping)
	var selected []*unstructured.Unstructured
	for {
		page := &unstructured.UnstructuredList{}
		page.SetGroupVersionKind(mapping.GroupVersionKind.GroupVersion().WithKind(target.Kind + "List"))
		if err := cluster.List(ctx, page, options); err != nil {
			return nil, err
		}
		for i := range page.Items {
			if pattern.MatchUnstructured(&page.Items[i]) {
				selected = append(selected, &page.Items[i])
			}
		}
		if len(selected) > MaxObjects {
			return nil, invalid(fmt.Errorf("live patches may select %d objects at most", MaxObjects))
		}
		options.Continue = page.GetContinue()
		if options.Continue == "" {
			return selected, nil
		}
	}
}

// listOptions narrows the list as far as possible, so that a tenant needs rights only for the selected objects.
func listOptions(target *fluxkustomize.Selector, mapping *apimeta.RESTMapping) *client.ListOptions {
	options := &client.ListOptions{Limit: pageSize}
	options.LabelSelector, _ = labels.Parse(target.LabelSelector) // selectObjects has already validated the selector
	if plainName.MatchString(target.Namespace) && mapping.Scope.Name() == apimeta.RESTScopeNameNamespace {
		options.Namespace = target.Namespace
	}
	if plainName.MatchString(target.Name) {
		options.FieldSelector = fields.OneTermEqualSelector("metadata.name", target.Name)
	}
	return options
}

// mappingOf finds the one served kind that target means, or nil if there is none.
func mappingOf(mapper apimeta.RESTMapper, target *fluxkustomize.Selector) (*apimeta.RESTMapping, error) {
	wanted := schema.GroupVersionResource{Resource: strings.ToLower(target.Kind)}
	if plainName.MatchString(target.Group) {
		wanted.Group = target.Group
	}
	if plainName.MatchString(target.Version) {
		wanted.Version = target.Version
	}
	kinds, err := mapper.KindsFor(wanted)
	kinds = slices.DeleteFunc(kinds, func(kind schema.GroupVersionKind) bool { return kind.Kind != target.Kind })
	if len(kinds) == 0 {
		if apimeta.IsNoMatchError(err) {
			err = nil
		}
		return nil, err
	}
	other := slices.IndexFunc(kinds, func(kind schema.GroupVersionKind) bool { return kind.Group != kinds[0].Group })
	if other >= 0 && kinds[0].Group != "" {
		return nil, invalid(fmt.Errorf("%s is a kind in %s and in %s: set target.group", target.Kind, kinds[0].Group, cmp.Or(kinds[other].Group, "the core group")))
	}
	return mapper.RESTMapping(kinds[0].GroupKind(), kinds[0].Version)
}
