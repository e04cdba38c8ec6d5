// Package chartreads finds the values that a chart may read, from the text of its templates. Start at [Of].
//
// It errs on one side only: whatever a template hands to a function that is not understood counts as read whole.
package chartreads

import (
	"maps"
	"slices"
	"strings"

	chart "helm.sh/helm/v4/pkg/chart/v2"
)

// Reads is what a chart does with one value, and with those inside it.
type Reads struct {
	// whole means that everything inside the value may be read.
	whole bool
	// tested means that a template asks whether the value is empty.
	tested bool
	inner  map[string]*Reads
}

// Of returns what c and its subcharts read of their values. Supplied are the texts among the user's values, which tpl may run.
func Of(c *chart.Chart, supplied []string) *Reads {
	t := newTracer(supplied)
	top := t.addChart(c, &Reads{})
	t.traceAll()
	if t.steps > maxSteps {
		top.values.whole = true
	}
	return top.values
}

// IsTemplate reports whether a supplied text can make a difference to [Of].
func IsTemplate(text string) bool { return strings.Contains(text, "{{") }

// child returns the reads of a key, and so notes that the key is read.
func (r *Reads) child(key string) *Reads {
	if r.inner == nil {
		r.inner = map[string]*Reads{}
	}
	if r.inner[key] == nil {
		r.inner[key] = &Reads{}
	}
	return r.inner[key]
}

// readWhole takes keys that are joined by dots.
func (r *Reads) readWhole(path string) {
	for key := range strings.FieldsFuncSeq(path, func(r rune) bool { return r == '.' }) {
		r = r.child(strings.TrimSpace(key))
	}
	r.whole = true
}

// At returns the reads of the value at path, or nil if no template reaches that value.
func (r *Reads) At(path []string) *Reads {
	for _, key := range path {
		if r == nil || r.whole {
			break
		}
		r = r.inner[key]
	}
	return r
}

// IsTested reports whether a template asks whether the value is empty. Then any key inside it may count.
func (r *Reads) IsTested() bool { return r.tested }

// Keys returns the keys that templates name inside the value, in order.
func (r *Reads) Keys() []string { return slices.Sorted(maps.Keys(r.inner)) }
