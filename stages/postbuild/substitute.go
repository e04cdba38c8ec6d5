package postbuild

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	k8sjson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/yaml"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

const substituteKey = "kustomize.toolkit.fluxcd.io/substitute"

var variableName = regexp.MustCompile(`^[_a-zA-Z][_a-zA-Z0-9]*$`)

// substitutes reports whether Flux would run substitution: not without a
// variable, even where expressions have defaults, unless it is told to.
func (p *pass) substitutes() bool {
	settings := p.spec.Kustomization.PostBuild
	return settings != nil &&
		(len(p.variables.Values) > 0 || len(p.variables.Unread) > 0 || settings.SubstituteStrategy == kustomizev1.SubstituteStrategyAlways)
}

func (p *pass) substitute() error {
	if !p.substitutes() {
		return nil
	}
	step := p.newStep(stages.StepSubstitution, "/spec/postBuild")
	expander := newExpander(p.variables, p.spec.LenientVariables)
	invalid := p.checkNames()
	err := p.edit(step, func(o *object) error {
		if optedOut(o.Unstructured) {
			return nil
		}
		if invalid != nil {
			return invalid
		}
		return substituteIn(o.Unstructured, expander)
	})
	if err != nil {
		return err
	}
	if len(expander.kept) > 0 {
		p.note(stages.VariableUnknown, step.At, "only a cluster or a key could give %s, from %s; --var gives a value",
			strings.Join(slices.Sorted(maps.Keys(expander.kept)), ", "), expander.holders())
	}
	return p.checkUnique()
}

func (p *pass) checkNames() error {
	for _, name := range slices.Sorted(maps.Keys(p.variables.Values)) {
		if !variableName.MatchString(name) {
			return fmt.Errorf("%s has the key %q, which is no valid variable name", p.variables.Values[name].From, name)
		}
	}
	return nil
}

func optedOut(object *unstructured.Unstructured) bool {
	return slices.ContainsFunc([]string{"labels", "annotations"}, func(field string) bool {
		value, _, _ := unstructured.NestedString(object.Object, "metadata", field, substituteKey)
		return value == kustomizev1.DisabledValue
	})
}

// substituteIn works on the object's YAML text, as Flux does. That is why the
// quotes that an author put around a variable do not keep its value a string.
func substituteIn(object *unstructured.Unstructured, expander *expander) error {
	encoded, err := json.Marshal(object.Object)
	if err != nil {
		return err
	}
	if bytes.ContainsRune(encoded, '$') {
		text, err := yaml.JSONToYAML(encoded)
		if err != nil {
			return err
		}
		expanded, err := expander.expand(string(text))
		if err != nil {
			return err
		}
		if encoded, err = yaml.YAMLToJSON([]byte(expanded)); err != nil {
			return fmt.Errorf("not valid YAML once its variables are substituted; a value may need quotes: %w", err)
		}
	}
	var rounded map[string]any // Flux reads every number as a float64 here
	if err := json.Unmarshal(encoded, &rounded); err != nil {
		return errors.New("no longer an object once its variables are substituted")
	}
	if encoded, err = json.Marshal(rounded); err != nil {
		return err
	}
	object.Object = nil
	return k8sjson.Unmarshal(encoded, &object.Object)
}

func (p *pass) checkUnique() error {
	files := map[string]string{}
	for _, o := range p.objects {
		name := kubeobj.NameOf(o.Unstructured)
		key := o.GetAPIVersion() + " " + name
		if file, taken := files[key]; taken {
			return fmt.Errorf("%s: duplicate object: with variables substituted, %s is also in %s", o.file, name, file)
		}
		files[key] = o.file
	}
	return nil
}
