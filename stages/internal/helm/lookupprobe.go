package helm

import (
	"encoding/base64"
	"slices"

	"github.com/sluice-gitops/sluice/stages/kit/helmspec"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
)

// alterLookups returns the answers with other secrets in what was found, for a [probe]. It reports whether there were any.
func alterLookups(answers helmspec.Answers) (_ helmspec.Answers, changed bool) {
	answers.Lookups = slices.Clone(answers.Lookups)
	for i, answer := range answers.Lookups {
		found, _ := jsondoc.Document(answer.Result) // a failed lookup has no result
		altered := mustEncode(alterSecrets(found, answer.Secrets))
		if found != nil && !slices.Equal(altered, mustEncode(found)) {
			answers.Lookups[i].Result = altered
			changed = true
		}
	}
	return answers, changed
}

// alterSecrets returns a copy of value in which a Secret's data, and each text among secrets, is altered.
func alterSecrets(value any, secrets []string) any {
	switch value := value.(type) {
	case map[string]any:
		fields := make(map[string]any, len(value))
		for key, child := range value {
			fields[key] = alterSecrets(child, secrets)
		}
		if data, isMap := value["data"].(map[string]any); isMap && value["kind"] == "Secret" {
			fields["data"] = alterData(data)
		}
		return fields
	case []any:
		entries := make([]any, len(value))
		for i, entry := range value {
			entries[i] = alterSecrets(entry, secrets)
		}
		return entries
	case string:
		if altered := alter(value, 1); altered != nil && slices.Contains(secrets, value) {
			return altered
		}
	}
	return value
}

func alterData(data map[string]any) map[string]any {
	fields := make(map[string]any, len(data))
	for key, encoded := range data {
		fields[key] = encoded
		decoded, _ := base64.StdEncoding.DecodeString(textOf(encoded)) // the API server wrote it
		if altered, isText := alter(string(decoded), 1).(string); isText {
			fields[key] = base64.StdEncoding.EncodeToString([]byte(altered))
		}
	}
	return fields
}
