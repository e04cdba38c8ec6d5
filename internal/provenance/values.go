package provenance

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/sluice-gitops/sluice/internal/provenance/internal/show"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
	"github.com/sluice-gitops/sluice/stages/kit/redact"
)

// Value is one value that a HelmRelease sets over its chart's defaults. A secret value is masked.
type Value struct {
	// Path is a JSON pointer into the values.
	Path  string `json:"path"`
	Value any    `json:"value"`
	// Layer is the last source of values that set it, and At is where.
	Layer  string `json:"layer"`
	At     string `json:"at"`
	Source string `json:"source,omitempty"`
}

// Values returns the values that the run set over its chart's defaults, by path.
func (r *Run) Values() (values []Value) {
	for _, supplied := range r.values {
		value := Value{Path: r.RedactNames(supplied.Path), Value: supplied.Value, Layer: supplied.Layer}
		if supplied.At.File != "" {
			value.At = r.shown(supplied.At)
			value.Source = r.Original(supplied.At).Source
		}
		if supplied.Secret {
			value.Value = redact.Mask
		}
		values = append(values, value)
	}
	return values
}

// SuppliedValues is [Run.Values], unmasked.
func (r *Run) SuppliedValues() []stages.Value { return r.values }

// ValuesTexts returns what the entries of spec.valuesFrom refer to, unmasked. It returns nothing for a recorded run.
func (r *Run) ValuesTexts() []stages.ValuesText { return r.valuesTexts }

// ValueBehind returns a supplied value that a template has put at or below a JSON pointer, unmasked.
func (o *Object) ValueBehind(pointer string) (value stages.Value, found bool) {
	if o.AuthorOf(pointer).Kind != stages.StepTemplate || pointer == "" {
		return value, false
	}
	for _, use := range o.events[0].Values {
		if strings.HasPrefix(use.Field+"/", pointer+"/") && len(use.Paths) > 0 {
			return o.run.valueAt(use.Paths[0]), true
		}
	}
	return value, false
}

func (r *Run) valueAt(path string) stages.Value {
	i, _ := slices.BinarySearchFunc(r.values, path, func(value stages.Value, path string) int { return strings.Compare(value.Path, path) })
	return r.values[i]
}

// creditValues names the values that went into the field which a template wrote at pointer.
func (o *Object) creditValues(author *Author, pointer string) {
	var credits []string
	for _, use := range o.events[0].Values {
		if use.Field != pointer || use.Layer == "" {
			continue
		}
		if len(use.Paths) == 0 {
			credits = append(credits, "a value from "+use.Layer)
		}
		for _, path := range use.Paths {
			credit := jsondoc.FieldName(path) + " from " + use.Layer
			at := o.run.valueAt(path).At
			if at.File != "" {
				credit = credit + " at " + o.run.shown(at)
				author.Written = cmp.Or(author.Written, o.run.shown(at))
			}
			credits = append(credits, credit)
		}
	}
	author.By = o.run.RedactNames(strings.Join(credits, ", "))
}

// markSecretValues marks the fields that a template made from a secret.
func (f *fold) markSecretValues(uses []stages.ValueUse) {
	for _, use := range uses {
		if leaf := f.root.at(use.Field); use.Secret && !use.Key && leaf != nil {
			leaf.secret = true
			if _, isText := leaf.scalar.(string); isText { // a patch may move or copy it
				f.decrypted[show.JSON(leaf.scalar)] = true
			}
		}
	}
}

// secretTexts returns the values that came from Secrets, by a layer or by lookup.
func (r *Run) secretTexts() []string {
	texts := r.answers.Secrets()
	for _, value := range r.values {
		if value.Secret && show.Scalar(value.Value) != "" {
			texts = append(texts, show.Scalar(value.Value))
		}
	}
	return texts
}

// SecretLookups names the Secrets that the run's chart has asked for. An empty name stands for a list.
func (r *Run) SecretLookups() (names []types.NamespacedName) {
	for _, answer := range r.answers.Lookups {
		var asked [4]string // apiVersion, kind, namespace and name
		if json.Unmarshal(answer.Arguments, &asked) == nil && asked[0] == "v1" && asked[1] == "Secret" {
			names = append(names, types.NamespacedName{Namespace: asked[2], Name: asked[3]})
		}
	}
	return names
}
