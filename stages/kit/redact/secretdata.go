package redact

import (
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
)

// SecretData returns the values of a Secret, as written and decoded, and its
// [SecretKeys]. It returns nothing for another kind.
func SecretData(object map[string]any) []string {
	if object["kind"] != "Secret" {
		return nil
	}
	return append(ScalarsOf([]any{object["data"], object["stringData"]}), SecretKeys("", object)...)
}

// SecretKeys returns the keys that may be secret data, in the value at pointer of a Secret and in
// pointer itself. Data becomes a key by mistake: a password in braces parses as a map, and each line
// of a PEM block in an env file parses as a key. Only some of those keys are invalid.
func SecretKeys(pointer string, value any) (keys []string) {
	for _, key := range slices.Backward(jsondoc.SplitPointer(pointer)) {
		value = map[string]any{key: value}
	}
	secret, _ := value.(map[string]any)
	for _, field := range []string{"data", "stringData"} {
		entries, isMap := secret[field].(map[string]any)
		if !isMap {
			keys = append(keys, keysOf(secret[field])...)
		}
		hasInvalidKey := slices.ContainsFunc(slices.Collect(maps.Keys(entries)), isInvalidKey)
		for key, entry := range entries {
			keys = append(keys, keysOf(entry)...)
			mayBeData := hasInvalidKey && Distinctive(key)
			if isInvalidKey(key) || mayBeData {
				keys = append(keys, key)
			}
		}
	}
	return keys
}

// isInvalidKey reports whether key is not a valid key of a Secret. A key with a variable counts as valid.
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

// ScalarsOf returns every scalar in value as text, and also decoded if it is base64. It includes all
// types, since the API server quotes a value of the wrong type.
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
