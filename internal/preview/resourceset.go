package preview

import (
	"cmp"
	"fmt"
	"hash/adler32"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

const (
	inputProviderKind = "ResourceSetInputProvider"
	// maxPermutations is Flux Operator's limit.
	maxPermutations = 10_000
)

var notInInputName = regexp.MustCompile(`[^a-z0-9]+`)

// resourceSetSpec has the fields of a ResourceSet that decide its objects.
type resourceSetSpec struct {
	Inputs        []map[string]any `json:"inputs"`
	InputsFrom    []inputReference `json:"inputsFrom"`
	InputStrategy struct {
		Name string `json:"name"`
	} `json:"inputStrategy"`
	Resources         []map[string]any `json:"resources"`
	ResourcesTemplate string           `json:"resourcesTemplate"`
	CommonMetadata    struct {
		Labels      map[string]string `json:"labels"`
		Annotations map[string]string `json:"annotations"`
	} `json:"commonMetadata"`
}

type inputReference struct {
	Name     string                `json:"name"`
	Selector *metav1.LabelSelector `json:"selector"`
}

// inputGroup is the inputs of one provider, or the ResourceSet's own.
type inputGroup struct {
	name   string
	inputs []map[string]any
}

// resolveResourceSet works out the inputs of a ResourceSet. It skips one whose inputs only a cluster has.
func (w *walk) resolveResourceSet(n *node, known catalog) {
	n.inputs.source = source{name: n.declared.Run().Source}
	n.inputs.spec.Kustomization.Prune = true
	n.inputs.spec.Kustomization.Suspend = n.declared.Final.GetAnnotations()[kubeobj.OperatorGroup+"/reconcile"] == "disabled"
	n.inputs.spec.Plugins = nil // Flux Operator applies the objects
	n.inputs.spec.Origins = n.origins(n.inputs.source.name)
	var spec resourceSetSpec
	fields, _ := n.declared.Final.Object["spec"].(map[string]any)
	if err := decodeFields(fields, &spec); err != nil {
		n.problem = n.errorAt("", fmt.Errorf("%s is invalid: %w", n.label(), err))
		return
	}
	if len(spec.Resources) == 0 && spec.ResourcesTemplate == "" {
		n.skip("", "put the templates in spec.resources or spec.resourcesTemplate", "%s has no template that Sluice reads", n.label())
		return
	}
	groups := n.inputGroups(spec, known)
	inputs, err := combine(groups, spec.InputStrategy.Name == "Permute")
	if err != nil {
		n.problem = n.errorAt("/spec/inputs", fmt.Errorf("%s: %w", n.label(), err))
	}
	if len(spec.Inputs)+len(spec.InputsFrom) == 0 {
		inputs = []map[string]any{{}}
	}
	n.inputs.spec.ResourceSet = &stages.ResourceSet{
		Inputs: inputs, Resources: spec.Resources, Template: spec.ResourcesTemplate,
		Labels: spec.CommonMetadata.Labels, Annotations: spec.CommonMetadata.Annotations,
	}
}

func (n *node) inputGroups(spec resourceSetSpec, known catalog) (groups []inputGroup) {
	if len(spec.Inputs) > 0 {
		groups = append(groups, newInputGroup(n.declared, spec.Inputs))
	}
	for _, reference := range spec.InputsFrom {
		providers := known.providers(n, reference)
		n.lacks = append(n.lacks, inputProviderKind) // a selector may yet match another
		if len(providers) == 0 {
			n.skip("/spec/inputsFrom", "add the provider to the tree", "%s takes inputs from a provider that the tree does not render", n.label())
			return nil
		}
		for _, provider := range providers {
			if kind, _, _ := unstructured.NestedString(provider.Final.Object, "spec", "type"); kind != "Static" {
				n.skip("/spec/inputsFrom", "only a cluster has these inputs", "%s takes inputs from %s, of the type %s", n.label(), provider.Name(), kind)
				return nil
			}
			values, _, _ := unstructured.NestedMap(provider.Final.Object, "spec", "defaultValues")
			groups = append(groups, newInputGroup(provider, []map[string]any{values}))
			whole := n.inputs.spec.Origins[""]
			whole.Secrets = append(whole.Secrets, provider.Origins("")[""].Secrets...)
			n.inputs.spec.Origins[""] = whole
		}
	}
	return groups
}

// providers returns the input providers that a reference of n names or selects, by name.
func (c catalog) providers(n *node, reference inputReference) (providers []*provenance.Object) {
	selector, err := metav1.LabelSelectorAsSelector(reference.Selector)
	for key, object := range c {
		if key != (objectKey{n.key.Cluster, inputProviderKind, n.key.Namespace, key.name}) {
			continue
		}
		isSelected := err == nil && selector.Matches(labels.Set(object.Final.GetLabels()))
		if key.name == reference.Name || isSelected {
			providers = append(providers, object)
		}
	}
	slices.SortFunc(providers, func(a, b *provenance.Object) int { return cmp.Compare(a.Final.GetName(), b.Final.GetName()) })
	return providers
}

// newInputGroup adds the built-in inputs. A cluster derives id from a UID, so it has another value here.
func newInputGroup(provider *provenance.Object, written []map[string]any) inputGroup {
	object := provider.Final
	group := inputGroup{name: strings.Trim(notInInputName.ReplaceAllString(strings.ToLower(object.GetName()), "_"), "_")}
	for i, values := range written {
		input := map[string]any{"id": strconv.Itoa(int(adler32.Checksum(fmt.Appendf(nil, "%s/%d", object.GetName(), i))))}
		maps.Copy(input, values)
		input["provider"] = map[string]any{"apiVersion": object.GetAPIVersion(), "kind": object.GetKind(), "name": object.GetName(), "namespace": object.GetNamespace()}
		group.inputs = append(group.inputs, input)
	}
	return group
}

// combine joins the groups' inputs into one list or, if permute is set, takes each combination of one input from every group.
func combine(groups []inputGroup, permute bool) (combined []map[string]any, _ error) {
	if !permute || len(groups) == 0 {
		for _, group := range groups {
			combined = append(combined, group.inputs...)
		}
		return combined, nil
	}
	combined = []map[string]any{{}}
	for _, group := range groups {
		if len(combined)*len(group.inputs) > maxPermutations {
			return nil, fmt.Errorf("its inputs may have %d permutations at most", maxPermutations)
		}
		var longer []map[string]any
		for _, partial := range combined {
			for _, input := range group.inputs {
				next := maps.Clone(partial)
				next[group.name] = input
				next["id"] = strconv.Itoa(len(longer))
				longer = append(longer, next)
			}
		}
		combined = longer
	}
	return combined, nil
}
