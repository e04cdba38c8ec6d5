package resourceset

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

// Probe is a second render of a ResourceSet, with its secrets altered. A field that differs
// in it was made from a secret, whatever functions the secret has passed through.
type Probe struct{ outputs []Output }

// NewProbe returns nil if there are no secrets.
func NewProbe(set *stages.ResourceSet, secrets []string) *Probe {
	if len(secrets) == 0 {
		return nil
	}
	var pairs []string
	for _, secret := range secrets {
		pairs = append(pairs, secret, strings.Map(nextInClass, secret))
	}
	replacer := strings.NewReplacer(pairs...)
	altered := *set
	altered.Template = replacer.Replace(set.Template)
	altered.Inputs = replaceInEach(set.Inputs, replacer)
	altered.Resources = replaceInEach(set.Resources, replacer)
	return &Probe{outputs: Render(&altered)}
}

// nextInClass keeps a letter a letter and a digit a digit, so that a template accepts the altered text.
func nextInClass(r rune) rune {
	for _, class := range []string{"az", "AZ", "09"} {
		first := rune(class[0])
		last := rune(class[1])
		if first <= r && r <= last {
			return first + (r-first+1)%(last-first+1)
		}
	}
	return r
}

func replaceInEach(documents []map[string]any, replacer *strings.Replacer) (replaced []map[string]any) {
	for _, document := range documents {
		fields, _ := replaceIn(document, replacer).(map[string]any)
		replaced = append(replaced, fields)
	}
	return replaced
}

func replaceIn(value any, replacer *strings.Replacer) any {
	switch value := value.(type) {
	case string:
		return replacer.Replace(value)
	case json.Number:
		return json.Number(replacer.Replace(value.String()))
	case []any:
		entries := slices.Clone(value)
		for i := range entries {
			entries[i] = replaceIn(entries[i], replacer)
		}
		return entries
	case map[string]any:
		fields := make(map[string]any, len(value))
		for key, inner := range value {
			fields[key] = replaceIn(inner, replacer)
		}
		return fields
	}
	return value
}

// SecretFields returns the fields of document, which is one object of one output, that were made from a secret.
// If the altered render lacks the object, all its fields count.
func (p *Probe) SecretFields(output, object int, document map[string]any) (uses []stages.ValueUse) {
	if p == nil {
		return nil
	}
	var other map[string]any
	if output < len(p.outputs) && object < len(p.outputs[output].Objects) {
		other, _ = kubeobj.DocumentOf(p.outputs[output].Objects[object]) // it was decoded from JSON
	}
	var visit func(pointer string, value any)
	visit = func(pointer string, value any) {
		switch value := value.(type) {
		case map[string]any:
			for key, inner := range value {
				visit(jsondoc.JoinPointer(pointer, key), inner)
			}
		case []any:
			for i, inner := range value {
				visit(pointer+"/"+strconv.Itoa(i), inner)
			}
		default:
			if altered, _ := jsondoc.ValueAt(other, pointer); !jsondoc.Equal(value, altered) && pointer != "/kind" && pointer != "/apiVersion" {
				uses = append(uses, stages.ValueUse{Field: pointer, Secret: true})
			}
		}
	}
	visit("", document)
	slices.SortFunc(uses, func(a, b stages.ValueUse) int { return strings.Compare(a.Field, b.Field) })
	return uses
}
