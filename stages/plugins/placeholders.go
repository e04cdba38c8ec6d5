package plugins

import (
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

const (
	placeholderPrefix = "withheld-by-sluice"
	lastApplied       = "kubectl.kubernetes.io/last-applied-configuration"
)

// placeholders keeps the values of Secrets while a plug-in sees placeholders. Each placeholder is unique,
// so a plug-in can rename or copy a Secret without reading it.
type placeholders struct{ values map[placeholder]any }

// placeholder includes its field, since a value of data would be wrong in stringData.
type placeholder struct{ field, text string }

// eachSecretValue replaces each value of a Secret with what change returns.
func eachSecretValue(object *unstructured.Unstructured, change func(field string, value any) any) {
	if object.GetKind() != "Secret" {
		return
	}
	for _, field := range []string{"data", "stringData"} {
		switch values := object.Object[field].(type) {
		case nil:
		case map[string]any:
			for _, key := range slices.Sorted(maps.Keys(values)) {
				values[key] = change(field, values[key])
			}
		default: // the API server will refuse this type, but the value is still secret
			object.Object[field] = change(field, values)
		}
	}
	written, _, _ := unstructured.NestedFieldNoCopy(object.Object, "metadata", "annotations")
	if annotations, _ := written.(map[string]any); annotations[lastApplied] != nil {
		annotations[lastApplied] = change(lastApplied, annotations[lastApplied])
	}
}

func (s *placeholders) hide(object *unstructured.Unstructured) {
	if s.values == nil {
		s.values = map[placeholder]any{}
	}
	eachSecretValue(object, func(field string, value any) any {
		text := fmt.Sprintf("%s-%d", placeholderPrefix, len(s.values))
		if field == "data" {
			text = base64.StdEncoding.EncodeToString([]byte(text))
		}
		s.values[placeholder{field, text}] = value
		return text
	})
}

// restore puts the values back. It fails for an edited placeholder, which would otherwise reach the
// cluster as a password.
func (s *placeholders) restore(objects kubeobj.Objects) (err error) {
	if len(s.values) == 0 {
		return nil
	}
	for _, object := range objects {
		eachSecretValue(object, func(field string, value any) any {
			text, _ := value.(string)
			if withheld, found := s.values[placeholder{field, text}]; found {
				return withheld
			}
			decoded, _ := base64.StdEncoding.DecodeString(text) // decodes the valid prefix
			if strings.Contains(text+string(decoded), placeholderPrefix) {
				err = fmt.Errorf(`it edited a value of %s that it may not read; "secrets: true" would allow that`, kubeobj.NameOf(object))
			}
			return value
		})
	}
	return err
}
