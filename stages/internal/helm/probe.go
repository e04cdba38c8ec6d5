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

// A template is a program, so no reading of it tells where a value ends up. A
// probe finds out by experiment: it alters the strings and numbers of one layer,
// templates the chart again, and looks at which fields have changed. That also
// finds what was worked out from a secret, such as its base64 or a checksum.
type probe struct {
	layer  string
	secret bool
	values []probedValue
	// objects is what the altered values gave. It is empty if the chart refused them.
	objects map[objectKey]map[string]any
}

type probedValue struct {
	stages.Value
	// altered is nil for a value that is left alone.
	altered any
}

// objectKey finds an object again in a render whose names differ.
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

// newProbes returns one for each layer, and another for a layer's secret values.
func newProbes(supplied []stages.Value) (probes []*probe) {
	equals := map[string]int{}
	for _, value := range supplied {
		i := slices.IndexFunc(probes, func(p *probe) bool { return p.layer == value.Layer && p.secret == value.Secret })
		if i < 0 {
			i, probes = len(probes), append(probes, &probe{layer: value.Layer, secret: value.Secret})
		}
		text := fmt.Sprint(value.Value)
		equals[text]++ // equal values become different ones, so that a field tells which it has
		probes[i].values = append(probes[i].values, probedValue{value, alter(value.Value, equals[text])})
	}
	return probes
}

// alter keeps a value's shape, so that a version stays a version. It leaves alone
// what steers a template rather than stands in it: switches, zeros and text for tpl.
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

// apply alters values in place, and reports whether it has changed any.
func (p *probe) apply(values map[string]any) (changed bool) {
	for _, value := range p.values {
		if value.altered == nil {
			continue
		}
		cut := strings.LastIndex(value.Path, "/")
		holder, _ := jsondoc.ValueAt(values, value.Path[:cut])
		switch key := jsondoc.SplitPointer(value.Path[cut:])[0]; holder := holder.(type) {
		case map[string]any:
			holder[key], changed = value.altered, true
		case []any:
			i, _ := strconv.Atoi(key) // walkLeaves wrote it
			holder[i], changed = value.altered, true
		}
	}
	return changed
}

// use says how the field at pointer of an object, which has the given value, depends on the layer.
func (p *probe) use(object objectKey, pointer string, value any) (use stages.ValueUse, found bool) {
	use = stages.ValueUse{Field: pointer, Layer: p.layer, Secret: p.secret}
	other, compared := jsondoc.ValueAt(p.objects[object], pointer)
	text, otherText := textOf(value), textOf(other)
	differs := compared && text != otherText
	var standing []probedValue
	for _, candidate := range p.values {
		own := textOf(candidate.Value.Value)
		switch tried := compared && candidate.altered != nil; {
		case tried && differs && hasWord(text, own) && hasWord(otherText, textOf(candidate.altered)):
		case !tried && text == own && (path.Base(pointer) == path.Base(candidate.Path) || isDistinctive(value)):
		case !tried && p.secret && holdsSecret(value, own):
		default:
			continue
		}
		standing = append(standing, candidate)
	}
	for _, candidate := range standing { // the 1 in a version that stands there too is a coincidence
		own := textOf(candidate.Value.Value)
		if !slices.ContainsFunc(standing, func(other probedValue) bool {
			return textOf(other.Value.Value) != own && hasWord(textOf(other.Value.Value), own)
		}) {
			use.Paths = append(use.Paths, candidate.Path)
		}
	}
	return use, differs || len(use.Paths) > 0
}

// madeKey reports whether a key of fields, the map at pointer in an object, was made from the layer's values.
func (p *probe) madeKey(object objectKey, pointer string, fields map[string]any, key string) bool {
	holder, _ := jsondoc.ValueAt(p.objects[object], pointer)
	other, compared := holder.(map[string]any)
	if _, stays := other[key]; stays {
		return false
	}
	for name := range other { // a key that only goes was switched on by a value; this one was renamed
		if _, known := fields[name]; !known {
			return true
		}
	}
	return slices.ContainsFunc(p.values, func(candidate probedValue) bool {
		own := textOf(candidate.Value.Value)
		return (compared || redact.Distinctive(own)) && own != "" && redact.New(own).Redact(key) != key
	})
}

// hasWord reports whether word stands in text with no letter or digit right beside it.
func hasWord(text, word string) bool {
	isPlain := func(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }
	for from := 0; word != ""; {
		i := strings.Index(text[from:], word)
		if i < 0 {
			break
		}
		before, _ := utf8.DecodeLastRuneInString(text[:from+i])
		after, _ := utf8.DecodeRuneInString(text[from+i+len(word):])
		if from += i + 1; !isPlain(before) && !isPlain(after) {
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

// holdsSecret goes by the text, where no probe can tell. A template may also have cut the secret up, or decoded it.
func holdsSecret(value any, secret string) bool {
	text, isText := value.(string)
	if !isText || secret == "" {
		return false
	}
	decoded, _ := base64.StdEncoding.DecodeString(secret)
	if redact.Distinctive(text) && (strings.Contains(secret, text) || strings.Contains(string(decoded), text)) {
		return true
	}
	masked := redact.New(secret).Redact(text)
	return masked == redact.Mask || redact.Distinctive(secret) && masked != text
}
