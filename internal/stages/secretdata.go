package stages

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"
)

// SecretData returns the values of a Secret, as written and decoded, and its
// [SecretKeys]. It returns nothing for another kind.
func SecretData(object map[string]any) []string {
	if object["kind"] != "Secret" {
		return nil
	}
	return append(ScalarsOf([]any{object["data"], object["stringData"]}), SecretKeys("", object)...)
}

// SecretKeys returns the keys that are data, in the value at pointer of a Secret and
// in pointer itself. A password in braces parses as a map, and each line of a PEM
// in an env file as a key, of which only some are invalid.
func SecretKeys(pointer string, value any) (keys []string) {
	for _, key := range slices.Backward(SplitPointer(pointer)) {
		value = map[string]any{key: value}
	}
	secret, _ := value.(map[string]any)
	for _, field := range []string{"data", "stringData"} {
		entries, isMap := secret[field].(map[string]any)
		if !isMap {
			keys = append(keys, keysOf(secret[field])...)
		}
		garbled := slices.ContainsFunc(slices.Collect(maps.Keys(entries)), isInvalidKey)
		for key, entry := range entries {
			if keys = append(keys, keysOf(entry)...); isInvalidKey(key) || garbled && Distinctive(key) {
				keys = append(keys, key)
			}
		}
	}
	return keys
}

// isInvalidKey lets a key pass that substitution has yet to fill in.
func isInvalidKey(key string) bool {
	return len(validation.IsConfigMapKey(key)) > 0 && !strings.Contains(key, "${")
}

func keysOf(value any) (keys []string) {
	switch value := value.(type) {
	case map[string]any:
		for key, child := range value {
			keys = append(append(keys, key), keysOf(child)...)
		}
	case []any:
		for _, entry := range value {
			keys = append(keys, keysOf(entry)...)
		}
	}
	return keys
}

// ScalarsOf takes every scalar, whatever its type: the wrong type is just what a server quotes.
func ScalarsOf(value any) (scalars []string) {
	switch value := value.(type) {
	case nil:
	case map[string]any:
		for _, child := range value {
			scalars = append(scalars, ScalarsOf(child)...)
		}
	case []any:
		for _, entry := range value {
			scalars = append(scalars, ScalarsOf(entry)...)
		}
	default:
		scalars = append(scalars, fmt.Sprint(value))
		if decoded, err := base64.StdEncoding.DecodeString(scalars[0]); err == nil {
			scalars = append(scalars, string(decoded))
		}
	}
	return scalars
}

// editedVariable matches a use that cuts or rewrites a value, such as ${name:0:8}, and not one with a default.
var editedVariable = regexp.MustCompile(`\$\{(\w+)(?:[#%/^,]|:[^-=+?])`)

// renderedSecrets returns the data of each Secret that the run has held, which a
// replacement can copy anywhere, and what substitution worked out from secret variables.
func renderedSecrets(ctx context.Context, payloads *Payloads, variables Variables, origins Origins) (secrets []string, err error) {
	isSecretUse := func(use []string) bool {
		return variables.Values[use[1]].Secret || origins[JoinPointer("/spec/postBuild/substitute", use[1])].Secret
	}
	var names strings.Builder
	isSecret := map[ObjectID]bool{}
	note := func(effect Effect) {
		if effect.Created != nil {
			secrets, isSecret[effect.Object] = append(secrets, SecretData(effect.Created)...), effect.Created["kind"] == "Secret"
			names.WriteString(NameOf(&unstructured.Unstructured{Object: effect.Created}) + "\n")
		}
		for _, change := range effect.Changes {
			written, _ := change.From.(string)
			inData := strings.HasPrefix(change.Field, "/data") || strings.HasPrefix(change.Field, "/stringData")
			if isSecret[effect.Object] && inData || slices.ContainsFunc(editedVariable.FindAllStringSubmatch(written, -1), isSecretUse) {
				secrets = append(secrets, ScalarsOf(change.To)...)
			}
			if isSecret[effect.Object] {
				secrets = append(secrets, SecretKeys(change.Field, change.To)...)
			}
		}
		for _, use := range effect.Values {
			if value, _ := ValueAt(effect.Created, use.Field); use.Secret {
				secrets = append(secrets, ScalarsOf(value)...)
			}
		}
	}
	if err := eachEffect(ctx, payloads, note); err != nil {
		return nil, err
	}
	// A value that is also in the clear in a name, as a database's user often is, needs no mask.
	return slices.DeleteFunc(secrets, func(value string) bool { return !Distinctive(value) || strings.Contains(names.String(), value) }), nil
}

// eachEffect goes through the traces of all the stages that have run.
func eachEffect(ctx context.Context, payloads *Payloads, visit func(Effect)) error {
	spec, err := SpecSlot.Get(ctx, payloads)
	if err != nil && !errors.Is(err, ErrEmptySlot) {
		return err
	}
	for _, stage := range slices.Concat(Rendering(), spec.Plugins.Names(), []Name{LivePlan}) {
		trace, err := TraceSlot(stage).Get(ctx, payloads)
		if err != nil && !errors.Is(err, ErrEmptySlot) {
			return err
		}
		for _, step := range trace.Steps {
			for _, effect := range step.Effects {
				visit(effect)
			}
		}
	}
	return nil
}
