package plainyaml

import (
	"strconv"
	"strings"

	"sigs.k8s.io/yaml"
)

// Printer writes objects as sigs.k8s.io/yaml does. Its zero value is ready to use. It is not safe for
// concurrent use.
type Printer struct {
	text []byte
	// quoted caches the library's form of each string that may need quotes.
	quoted map[string]string
}

// Marshal returns the text of an object, which is valid until the next call. It falls back to the
// library for an object that is not simple.
func (p *Printer) Marshal(object map[string]any) ([]byte, error) {
	p.text = p.text[:0]
	if len(object) > 0 {
		if ok := p.fields(object, 0); ok {
			return p.text, nil
		}
	}
	return yaml.Marshal(object)
}

// fields and entries expect the first line's indent to be written already.
func (p *Printer) fields(fields map[string]any, indent int) bool {
	keys, ok := sortedKeys(fields)
	for i := 0; ok && i < len(keys); i++ {
		if i > 0 {
			p.indent(indent)
		}
		p.text = append(append(p.text, keys[i]...), ':')
		inner, _ := fields[keys[i]].(map[string]any)
		switch entries, _ := fields[keys[i]].([]any); {
		case len(inner) > 0:
			p.text = append(p.text, '\n')
			p.indent(indent + 2)
			ok = p.fields(inner, indent+2)
		case len(entries) > 0:
			p.text = append(p.text, '\n')
			p.indent(indent)
			ok = p.entries(entries, indent)
		default:
			p.text = append(p.text, ' ')
			ok = p.leaf(fields[keys[i]])
		}
	}
	return ok
}

func (p *Printer) entries(entries []any, indent int) bool {
	ok := true
	for i := 0; ok && i < len(entries); i++ {
		if i > 0 {
			p.indent(indent)
		}
		p.text = append(p.text, "- "...)
		if inner, _ := entries[i].(map[string]any); len(inner) > 0 {
			ok = p.fields(inner, indent+2)
		} else {
			ok = p.leaf(entries[i])
		}
	}
	return ok
}

func (p *Printer) indent(width int) {
	for range width {
		p.text = append(p.text, ' ')
	}
}

func (p *Printer) leaf(value any) (ok bool) {
	var text string
	switch value := value.(type) {
	case string:
		text, ok = p.quote(value)
	case int64:
		text = strconv.FormatInt(value, 10)
		ok = true
	case bool:
		text = strconv.FormatBool(value)
		ok = true
	case map[string]any:
		text = "{}"
		ok = value != nil && len(value) == 0
	case []any:
		text = "[]"
		ok = value != nil && len(value) == 0
	case nil:
		text = "null"
		ok = true
	}
	p.text = append(append(p.text, text...), '\n')
	return ok
}

// quote reports false for a string with a space, since the library may fold a long line there.
func (p *Printer) quote(text string) (_ string, ok bool) {
	if isWord(text) {
		return text, true
	}
	if !Printable(text) || strings.Contains(text, " ") {
		return "", false
	}
	if _, known := p.quoted[text]; !known {
		written, err := yaml.Marshal([]string{text})
		if err != nil {
			return "", false
		}
		if p.quoted == nil {
			p.quoted = map[string]string{}
		}
		p.quoted[text] = string(written[len("- ") : len(written)-len("\n")])
	}
	return p.quoted[text], true
}
