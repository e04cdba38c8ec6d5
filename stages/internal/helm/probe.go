package helm

import (
	"encoding/base64"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
	"github.com/sluice-gitops/sluice/stages/kit/redact"
)

// probe finds the fields that depend on one layer of values. A template is a program, so that takes an
// experiment: the probe alters the layer's strings and numbers, templates the chart again, and
// compares the fields. This also finds what is derived from a secret, such as its base64 or a
// checksum.
type probe struct {
	layer  string
	secret bool
	values []probedValue
	// objects is the render with the altered values. It is empty if the chart refused them.
	objects map[objectKey]map[string]any
}

type probedValue struct {
	stages.Value
	// altered is nil for a value that is left alone.
	altered any
}

// objectKey identifies an object across renders, even if its name differs.
type objectKey struct {
	template, kind string
	nth            int
}

// keys numbers the objects of one render as they come.
type keys map[objectKey]int

func (k keys) next(template string, object map[string]any) objectKey {
	first := objectKey{template: template, kind: fmt.Sprint(object["kind"])}
	k[first]++
	return objectKey{first.template, first.kind, k[first]}
}

// newProbes returns a probe for each layer, and a separate probe for a layer's secret values.
func newProbes(supplied []stages.Value) (probes []*probe) {
	equals := map[string]int{}
	for _, value := range supplied {
		i := slices.IndexFunc(probes, func(p *probe) bool { return p.layer == value.Layer && p.secret == value.Secret })
		if i < 0 {
			i = len(probes)
			probes = append(probes, &probe{layer: value.Layer, secret: value.Secret})
		}
		text := fmt.Sprint(value.Value)
		equals[text]++ // equal values are altered differently, so that a field shows which value it has
		probes[i].values = append(probes[i].values, probedValue{value, alter(value.Value, equals[text])})
	}
	return probes
}

// alter returns a different value of the same shape, so that a version stays a version. It returns nil
// for values that tend to control a template: booleans, zeros and text for tpl.
func alter(value any, by int) any {
	switch value := value.(type) {
	case float64:
		return nonZero(value, value+float64(by))
	case int64:
		return nonZero(value, value+int64(by))
	case string:
		if shifted := strings.Map(func(r rune) rune { return shift(r, by) }, value); shifted != value && !strings.Contains(value, "{{") {
			return shifted
		}
	}
	return nil
}

func nonZero[N float64 | int64](value, altered N) any {
	if value == 0 {
		return nil
	}
	return altered
}

func shift(r rune, by int) rune {
	for _, class := range []struct{ first, last rune }{{'a', 'z'}, {'A', 'Z'}, {'1', '9'}} {
		if size := class.last - class.first + 1; class.first <= r && r <= class.last {
			return class.first + (r-class.first+1+rune(by-1)%(size-1))%size
		}
	}
	return r
}

// apply alters, in place, those of values that have the given indexes in the probe.
func (p *probe) apply(values map[string]any, indexes []int) {
	for _, index := range indexes {
		value := p.values[index]
		cut := strings.LastIndex(value.Path, "/")
		holder, _ := jsondoc.ValueAt(values, value.Path[:cut])
		switch key := jsondoc.SplitPointer(value.Path[cut:])[0]; holder := holder.(type) {
		case map[string]any:
			holder[key] = value.altered
		case []any:
			i, _ := strconv.Atoi(key) // walkLeaves wrote it
			holder[i] = value.altered
		}
	}
}

// use says how the field at pointer of an object, which has the given value, depends on the layer.
func (p *probe) use(object objectKey, pointer string, value any) (use stages.ValueUse, found bool) {
	use = stages.ValueUse{Field: pointer, Layer: p.layer, Secret: p.secret}
	other, compared := jsondoc.ValueAt(p.objects[object], pointer)
	text := textOf(value)
	otherText := textOf(other)
	differs := compared && text != otherText
	var appearing []probedValue
	for _, candidate := range p.values {
		own := textOf(candidate.Value.Value)
		var appears bool
		if compared && candidate.altered != nil {
			appears = differs && hasWord(text, own) && hasWord(otherText, textOf(candidate.altered))
		} else {
			appears = p.appearsByText(candidate, pointer, value)
		}
		if appears {
			appearing = append(appearing, candidate)
		}
	}
	for _, candidate := range appearing { // skip a value that is only a part of another, like the 1 in a version
		own := textOf(candidate.Value.Value)
		if !slices.ContainsFunc(appearing, func(other probedValue) bool {
			return textOf(other.Value.Value) != own && hasWord(textOf(other.Value.Value), own)
		}) {
			use.Paths = append(use.Paths, candidate.Path)
		}
	}
	return use, differs || len(use.Paths) > 0
}

// appearsByText guesses whether a value that could not be probed appears in the field at pointer.
func (p *probe) appearsByText(candidate probedValue, pointer string, field any) bool {
	own := textOf(candidate.Value.Value)
	isLikelyCopy := path.Base(pointer) == path.Base(candidate.Path) || isDistinctive(field)
	if isLikelyCopy && textOf(field) == own {
		return true
	}
	return p.secret && holdsSecret(field, own)
}

// madeKey reports whether a key of fields, the map at pointer in an object, was made from the layer's values.
func (p *probe) madeKey(object objectKey, pointer string, fields map[string]any, key string) bool {
	holder, _ := jsondoc.ValueAt(p.objects[object], pointer)
	other, compared := holder.(map[string]any)
	if _, stays := other[key]; stays {
		return false
	}
	for name := range other { // a new key means that this key was renamed, and not only switched off
		if _, known := fields[name]; !known {
			return true
		}
	}
	return slices.ContainsFunc(p.values, func(candidate probedValue) bool {
		own := textOf(candidate.Value.Value)
		recognizable := compared || redact.Distinctive(own)
		return recognizable && own != "" && redact.New(own).Redact(key) != key
	})
}

// hasWord reports whether word appears in text with no letter or digit next to it.
func hasWord(text, word string) bool {
	isPlain := func(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }
	for from := 0; word != ""; {
		i := strings.Index(text[from:], word)
		if i < 0 {
			break
		}
		before, _ := utf8.DecodeLastRuneInString(text[:from+i])
		after, _ := utf8.DecodeRuneInString(text[from+i+len(word):])
		from += i + 1
		if !isPlain(before) && !isPlain(after) {
			return true
		}
	}
	return false
}

func textOf(value any) string {
	if number, isNumber := value.(float64); isNumber {
		return strconv.FormatFloat(number, 'f', -1, 64)
	}
	return fmt.Sprint(value)
}

func isDistinctive(value any) bool {
	text, _ := value.(string)
	return redact.Distinctive(text)
}

// holdsSecret compares texts, for a value that cannot be probed. It also matches a part of the secret,
// plain or decoded.
func holdsSecret(value any, secret string) bool {
	text, isText := value.(string)
	if !isText || secret == "" {
		return false
	}
	decoded, _ := base64.StdEncoding.DecodeString(secret)
	isPartOfSecret := strings.Contains(secret, text) || strings.Contains(string(decoded), text)
	if redact.Distinctive(text) && isPartOfSecret {
		return true
	}
	masked := redact.New(secret).Redact(text)
	containsSecret := redact.Distinctive(secret) && masked != text
	return masked == redact.Mask || containsSecret
}
