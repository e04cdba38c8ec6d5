// Package encrypted finds SOPS documents where Flux looks for them, and tells their format. Start at [OpenObject].
package encrypted

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	k8sjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/sluice-gitops/sluice/stages"
)

const decryptKey = "kustomize.toolkit.fluxcd.io/decrypt"

// FormatOf returns the format that a file's name, or a Secret's key, implies.
func FormatOf(name string) stages.Format {
	switch path.Ext(name) {
	case ".yaml", ".yml":
		return stages.FormatYAML
	case ".json", corev1.DockerConfigJsonKey:
		return stages.FormatJSON
	case ".env":
		return stages.FormatDotenv
	case ".ini":
		return stages.FormatINI
	}
	return stages.FormatBinary
}

// Is reports whether content has SOPS' metadata in the given format.
func Is(content []byte, format stages.Format) bool {
	mark := `"mac": "ENC[`
	switch format {
	case stages.FormatYAML:
		mark = "mac: ENC["
	case stages.FormatDotenv:
		mark = "sops_mac=ENC["
	case stages.FormatINI:
		mark = "[sops]"
	}
	return bytes.Contains(content, []byte(mark))
}

// OpenObject decrypts an object that is a SOPS document, or else the values of a
// Secret that are.
func OpenObject(object *unstructured.Unstructured, open stages.Opener) error {
	setting, _, _ := unstructured.NestedString(object.Object, "metadata", "annotations", decryptKey)
	mac, _, _ := unstructured.NestedFieldNoCopy(object.Object, "sops", "mac")
	switch {
	case strings.EqualFold(setting, kustomizev1.DisabledValue):
		return nil
	case mac != nil:
		return openWhole(object, open)
	case object.GetKind() == "Secret":
		return openData(object, open)
	}
	return nil
}

func openWhole(object *unstructured.Unstructured, open stages.Opener) error {
	content, err := json.Marshal(object.Object)
	if err != nil {
		return err
	}
	content, err = open(stages.Encrypted{Content: content, From: stages.FormatJSON, To: stages.FormatJSON})
	if err != nil {
		return fmt.Errorf("cannot be decrypted: %w", err)
	}
	object.Object = nil
	return k8sjson.Unmarshal(content, &object.Object)
}

func openData(secret *unstructured.Unstructured, open stages.Opener) error {
	formats := []stages.Format{stages.FormatJSON, stages.FormatDotenv, stages.FormatYAML, stages.FormatINI}
	data, _ := secret.Object["data"].(map[string]any)
	for _, key := range slices.Sorted(maps.Keys(data)) {
		encoded, _ := data[key].(string)
		content, err := base64.StdEncoding.DecodeString(encoded)
		i := slices.IndexFunc(formats, func(format stages.Format) bool { return Is(content, format) })
		if err != nil || i < 0 {
			continue
		}
		content, err = open(stages.Encrypted{Content: content, From: formats[i], To: FormatOf(key)})
		if err != nil {
			return fmt.Errorf("data.%s cannot be decrypted: %w", key, err)
		}
		data[key] = base64.StdEncoding.EncodeToString(content)
	}
	return nil
}
