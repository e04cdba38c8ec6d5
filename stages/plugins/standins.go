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
	standInPrefix = "withheld-by-sluice"
	lastApplied   = "kubectl.kubernetes.io/last-applied-configuration"
)

// standIns keeps the values of Secrets while a plug-in has others in their
// place. Each is unique, so a Secret can be renamed, or copied, unread.
type standIns struct{ values map[standIn]any }

// standIn has its field, since a value of data would be wrong in stringData.
type standIn struct{ field, text string }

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
		default: // the API server will refuse it, and it is no less secret
			object.Object[field] = change(field, values)
		}
	}
	written, _, _ := unstructured.NestedFieldNoCopy(object.Object, "metadata", "annotations")
	if annotations, _ := written.(map[string]any); annotations[lastApplied] != nil {
		annotations[lastApplied] = change(lastApplied, annotations[lastApplied])
	}
}

func (s *standIns) withhold(object *unstructured.Unstructured) {
	if s.values == nil {
		s.values = map[standIn]any{}
	}
	eachSecretValue(object, func(field string, value any) any {
		text := fmt.Sprintf("%s-%d", standInPrefix, len(s.values))
		if field == "data" {
			text = base64.StdEncoding.EncodeToString([]byte(text))
		}
		s.values[standIn{field, text}] = value
		return text
	})
}

// restore fails rather than let a stand-in reach the cluster as a password.
func (s *standIns) restore(objects kubeobj.Objects) (err error) {
	if len(s.values) == 0 {
		return nil
	}
	for _, object := range objects {
		eachSecretValue(object, func(field string, value any) any {
			text, _ := value.(string)
			if withheld, found := s.values[standIn{field, text}]; found {
				return withheld
			}
			decoded, _ := base64.StdEncoding.DecodeString(text) // as much as is base64
			if strings.Contains(text+string(decoded), standInPrefix) {
				err = fmt.Errorf(`it edited a value of %s that it may not read; "secrets: true" would allow that`, kubeobj.NameOf(object))
			}
			return value
		})
	}
	return err
}
