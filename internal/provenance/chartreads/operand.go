package chartreads

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// operand is all that an expression of a template may stand for. The zero operand has nothing to do with values.
type operand struct {
	values []*Reads
	// scopes are the objects that have .Values.
	scopes []*scope
	// fields are those of the dicts that a template has made.
	fields map[string]operand
}

// scope is what a chart's templates get as their dot.
type scope struct {
	values    *Reads
	subcharts map[string]*scope
}

func (o operand) isZero() bool { return len(o.values)+len(o.scopes)+len(o.fields) == 0 }

func union(operands ...operand) (all operand) {
	for _, o := range operands {
		all.values = appendNew(all.values, o.values)
		all.scopes = appendNew(all.scopes, o.scopes)
		for key, field := range o.fields {
			if all.fields == nil {
				all.fields = map[string]operand{}
			}
			all.fields[key] = union(all.fields[key], field)
		}
	}
	return all
}

func appendNew[T comparable](known, more []T) []T {
	for _, item := range more {
		if !slices.Contains(known, item) {
			known = append(known, item)
		}
	}
	return known
}

// field returns what .key stands for, and notes the read.
func (o operand) field(key string) operand {
	if slices.Contains([]string{"AsMap", "YAML", "Table", "PathValue", "Encode"}, key) { // the methods of Helm's values
		o.readWhole()
	}
	var inner operand
	for _, value := range o.values {
		inner.values = append(inner.values, value.child(key))
	}
	for _, s := range o.scopes {
		switch key {
		case "Values":
			inner.values = append(inner.values, s.values)
		case "Subcharts":
			inner = union(inner, s.subchartsByName())
		}
	}
	return union(inner, o.fields[key])
}

func (s *scope) subchartsByName() operand {
	all := operand{fields: map[string]operand{}}
	for name, subchart := range s.subcharts {
		all.fields[name] = operand{scopes: []*scope{subchart}}
	}
	return all
}

func (o operand) readWhole() {
	for _, value := range o.values {
		value.whole = true
	}
	for _, s := range o.scopes {
		s.values.whole = true
	}
	for _, field := range o.fields {
		field.readWhole()
	}
}

func (o operand) test() {
	for _, value := range o.values {
		value.tested = true
	}
}

// identity is equal for operands that stand for the same.
func (o operand) identity() string {
	var text strings.Builder
	for _, value := range o.values {
		fmt.Fprintf(&text, "%p", value)
	}
	for _, s := range o.scopes {
		fmt.Fprintf(&text, "%p", s)
	}
	for _, key := range slices.Sorted(maps.Keys(o.fields)) {
		fmt.Fprintf(&text, "%q(%s)", key, o.fields[key].identity())
	}
	return text.String()
}

// size counts the parts of the operand, up to a little over limit.
func (o operand) size(limit int) int {
	size := len(o.values) + len(o.scopes)
	for _, field := range o.fields {
		if size > limit {
			break
		}
		size += 1 + field.size(limit-size-1)
	}
	return size
}
