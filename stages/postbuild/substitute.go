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

// substitutes reports whether Flux would run substitution. With no variables it does not, even for
// expressions with defaults, unless the strategy is Always.
func (ed *editor) substitutes() bool {
	settings := ed.spec.Kustomization.PostBuild
	if settings == nil {
		return false
	}
	hasVariables := len(ed.variables.Values) > 0 || len(ed.variables.Unread) > 0
	return hasVariables || settings.SubstituteStrategy == kustomizev1.SubstituteStrategyAlways
}

func (ed *editor) substitute() error {
	if !ed.substitutes() {
		return nil
	}
	step := ed.newStep(stages.StepSubstitution, "/spec/postBuild")
	expander := newExpander(ed.variables, ed.spec.LenientVariables)
	invalid := ed.checkNames()
	err := ed.edit(step, func(o *object) error {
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
		ed.note(stages.VariableUnknown, step.At, "no value for %s: it may be in %s, which is encrypted or which no run rendered; set it with --var",
			strings.Join(slices.Sorted(maps.Keys(expander.kept)), ", "), expander.unknownSources())
	}
	return ed.checkUnique()
}

func (ed *editor) checkNames() error {
	for _, name := range slices.Sorted(maps.Keys(ed.variables.Values)) {
		if !variableName.MatchString(name) {
			return fmt.Errorf("%s has the key %q, which is not a valid variable name", ed.variables.Values[name].From, name)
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
		if unset, isUnset := errors.AsType[*unsetError](err); isUnset {
			unset.document = string(encoded) // YAML may fold a secret over several lines
		}
		if err != nil {
			return err
		}
		encoded, err = yaml.YAMLToJSON([]byte(expanded))
		if err != nil {
			return fmt.Errorf("not valid YAML once its variables are substituted; a value may need quotes: %w", err)
		}
	}
	var rounded map[string]any // Flux reads every number as a float64 here
	if err := json.Unmarshal(encoded, &rounded); err != nil {
		return errors.New("no longer an object once its variables are substituted")
	}
	encoded, err = json.Marshal(rounded)
	if err != nil {
		return err
	}
	object.Object = nil
	return k8sjson.Unmarshal(encoded, &object.Object)
}

func (ed *editor) checkUnique() error {
	files := map[string]string{}
	for _, o := range ed.objects {
		name := kubeobj.NameOf(o.Unstructured)
		key := o.GetAPIVersion() + " " + name
		if file, taken := files[key]; taken {
			return fmt.Errorf("%s: duplicate object: with variables substituted, %s is also in %s", o.file, name, file)
		}
		files[key] = o.file
	}
	return nil
}
