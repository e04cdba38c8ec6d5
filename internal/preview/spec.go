package preview

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"strings"

	k8sjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/internal/validate"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/helmspec"
)

// embeddedType matches the Go types in a decoding error's path of fields.
var embeddedType = regexp.MustCompile(`\.[A-Z]\w*`)

// decode reads the spec of a Kustomization or HelmRelease of any API version, as the API server would.
func (n *node) decode() {
	if n.isResourceSet() {
		return // its spec is read with its inputs
	}
	fields, _ := n.declared.Final.Object["spec"].(map[string]any)
	fields = maps.Clone(fields)
	dropUnresolvedSettings(fields)
	decode := n.decodeKustomization
	if n.isRelease() {
		decode = n.decodeRelease
	}
	if err := decode(fields); err != nil {
		n.problem = n.errorAt("", fmt.Errorf("the %s %s is invalid: %w", n.key.Kind, n.name(), err))
	}
}

// dropUnresolvedSettings removes the fields of a spec that hold a variable and do not affect a render.
func dropUnresolvedSettings(spec map[string]any) {
	for _, name := range []string{"interval", "retryInterval", "timeout", "prune", "suspend", "wait", "force"} {
		if text, _ := spec[name].(string); hasVariable(text) {
			delete(spec, name)
		}
	}
}

// hasVariable reports whether text holds a variable that was left as written.
func hasVariable(text string) bool { return strings.Contains(text, "${") }

func (n *node) decodeKustomization(fields map[string]any) error {
	var spec struct {
		api.KustomizationSpec
		stages.LegacyPatches
	}
	err := decodeFields(fields, &spec)
	n.inputs.spec.Kustomization = spec.KustomizationSpec
	n.dependsOn = spec.DependsOn
	n.kubeConfig = spec.KubeConfig
	if strings.Contains(n.declared.Final.GetAPIVersion(), "beta") {
		n.inputs.spec.Legacy = spec.LegacyPatches
	}
	if err != nil {
		return err
	}
	return validate.KustomizationSchema(&spec.KustomizationSpec)
}

func (n *node) decodeRelease(fields map[string]any) error {
	spec := &api.HelmReleaseSpec{}
	err := decodeFields(fields, spec)
	n.releaseSpec = spec
	n.dependsOn = spec.DependsOn
	n.kubeConfig = spec.KubeConfig
	n.inputs.spec.Release = &helmspec.Release{Spec: spec.HelmReleaseSpec, Carried: api.CarriedPatches(n.declared.Final.GetAnnotations())}
	switch {
	case err == nil:
		return validate.HelmReleaseSchema(spec)
	case holdsVariable(fields):
		n.undecodable = true
		return nil
	}
	return err
}

// decodeFields decodes the fields of a spec. Its error names no Go type.
func decodeFields(fields map[string]any, spec any) error {
	encoded, err := json.Marshal(fields)
	if err != nil {
		return err
	}
	err = k8sjson.Unmarshal(encoded, spec)
	if mistyped, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		field := embeddedType.ReplaceAllString("."+strings.TrimPrefix(mistyped.Field, "."), "")
		return fmt.Errorf("spec%s cannot be of type %s", field, mistyped.Value)
	}
	return err
}

// holdsVariable is [hasVariable] for any text within a value.
func holdsVariable(value any) bool {
	encoded, _ := json.Marshal(value) // the value was decoded from JSON
	return hasVariable(string(encoded))
}
