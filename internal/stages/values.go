package stages

import (
	"context"
	"errors"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"
)

// ValuesSlot is an input of a HelmRelease's run that has spec.valuesFrom. They are
// read before the run starts, so that rendering needs no cluster.
const ValuesSlot Slot[[]ValuesText] = "values"

// ValuesText is what one entry of spec.valuesFrom found. An optional entry that found nothing has none.
type ValuesText struct {
	// Index is the entry's place in spec.valuesFrom.
	Index  int    `json:"index"`
	Text   string `json:"text"`
	Secret bool   `json:"secret,omitempty"`
	// At is where the key was written, if that is known.
	At Origin `json:"at,omitzero"`
}

// Value is one value that a HelmRelease lays over its chart's own, and the layer that had the last word on it.
type Value struct {
	// Path is a JSON pointer into the values.
	Path  string `json:"path"`
	Value any    `json:"value"`
	// Layer is such as valuesFiles, "spec.valuesFrom[0] (Secret/db)" or spec.values.
	Layer  string   `json:"layer"`
	At     Position `json:"at,omitzero"`
	Secret bool     `json:"secret,omitempty"`
}

// ValueUse says that a field of a template's object changes with a layer of values.
type ValueUse struct {
	Field string `json:"field"`
	// Layer is empty for a secret that came in another way, such as by lookup.
	Layer string `json:"layer,omitempty"`
	// Paths are the layer's values that stand in the field. It has none if it was worked out from them, as a checksum is.
	Paths  []string `json:"paths,omitempty"`
	Secret bool     `json:"secret,omitempty"`
	// Key says that it is the field's own key that was made from a secret.
	Key bool `json:"key,omitempty"`
}

// readChartSecrets returns what a HelmRelease's run has from Secrets.
func readChartSecrets(ctx context.Context, payloads *Payloads) (secrets []string, err error) {
	if ValuesSlot.Digest(payloads) == "" && AnswersSlot.Digest(payloads) == "" {
		return nil, nil
	}
	spec, specErr := SpecSlot.Get(ctx, payloads)
	texts, textsErr := ValuesSlot.Get(ctx, payloads)
	answers, answersErr := AnswersSlot.Get(ctx, payloads)
	for _, err := range []error{specErr, textsErr, answersErr} {
		if err != nil && !errors.Is(err, ErrEmptySlot) {
			return nil, err
		}
	}
	for _, text := range texts {
		if reference := spec.Release.Spec.ValuesFrom[text.Index]; text.Secret || reference.Kind == "Secret" {
			secrets = append(secrets, text.scalars(reference.TargetPath != "")...)
		}
	}
	return slices.Concat(secrets, answers.Secrets(), answers.Setting.Preserved.Scalars()), nil
}

func (t ValuesText) scalars(single bool) []string {
	var values any
	if single || yaml.Unmarshal([]byte(t.Text), &values) != nil {
		return []string{t.Text, strings.Trim(t.Text, "'\" \r\n")}
	}
	return ScalarsOf(values)
}
