package provenance

import (
	"encoding/json"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
	"github.com/sluice-gitops/sluice/stages/kit/redact"
)

var variableUse = regexp.MustCompile(`\$\{#?([_a-zA-Z][_a-zA-Z0-9]*)`)

// variablesIn names the variables that a value refers to.
func variablesIn(value any) []string {
	var names []string
	for _, match := range variableUse.FindAllStringSubmatch(compact(value), -1) {
		if !slices.Contains(names, match[1]) {
			names = append(names, match[1])
		}
	}
	return names
}

// revealsSecret reports whether a change puts a secret variable's value in a field.
func (r *Run) revealsSecret(step *stages.Step, change jsondoc.Change) bool {
	if r.carriesSecret(step, change) {
		return true
	}
	live := step.Patch != nil && step.Patch.Live
	if step.Kind != stages.StepSubstitution && !live {
		return false
	}
	if change.Op == jsondoc.Add || live { // there is no earlier text, with the variable in it, to go by
		return r.variablesMask.Redact(compact(change.To)) != compact(change.To)
	}
	return slices.ContainsFunc(variablesIn(change.From), func(name string) bool { return r.variables.Values[name].Secret })
}

// markDecrypted marks as secret what a step has decrypted, or has worked out from such a value.
func (f *fold) markDecrypted(step *stages.Step, old, added *field) {
	derived := old != nil && old.secret && derives(step)
	if step.Kind != stages.StepDecryption && !step.Decrypted && !derived {
		return
	}
	added.walk("", func(_ string, below *field) {
		if below.isLeaf() {
			below.secret, f.decrypted[compact(below.value())] = true, true
		}
	})
}

// holdsDecrypted reports whether a leaf has a decrypted value. It goes by the
// value, since a change's earlier side has no marks, and a replacement copies values.
func (o *Object) holdsDecrypted(leaf *field) bool {
	if len(o.run.decrypted)+len(o.events[0].Values) == 0 || !leaf.isLeaf() {
		return false
	}
	scalar := text(leaf.value())
	return o.fold().decrypted[compact(leaf.value())] ||
		slices.ContainsFunc(o.run.decrypted, func(value string) bool { return redact.Distinctive(value) && strings.Contains(scalar, value) })
}

// holdsSecret reports whether the field at pointer is a Secret's data.
func (o *Object) holdsSecret(pointer string) bool {
	return slices.ContainsFunc(o.timeline(), func(i identity) bool { return i.id.Kind == "Secret" }) && isSecretField(pointer)
}

// isSecretField reports whether pointer leads to the data of a Secret.
func isSecretField(pointer string) bool {
	return pointer == "/metadata/annotations/kubectl.kubernetes.io~1last-applied-configuration" ||
		strings.HasPrefix(pointer+"/", "/data/") || strings.HasPrefix(pointer+"/", "/stringData/")
}

// shown returns the value of f, which stands at pointer, with secrets masked.
func (o *Object) shown(f *field, pointer string) any {
	switch {
	case f.secret || f.fields == nil && o.holdsSecret(pointer) || o.isSecretPatch(pointer, f.scalar) || o.holdsDecrypted(f):
		return redact.Mask
	case f.isLeaf():
		return f.value()
	}
	fields, entries := map[string]any{}, []any(nil)
	for key, child := range f.children() {
		value := o.shown(child, jsondoc.JoinPointer(pointer, key))
		fields[o.run.redact(key)], entries = value, append(entries, value)
	}
	if f.entries != nil {
		return entries
	}
	return fields
}

// shownChange returns a recorded change with secrets masked.
func (o *Object) shownChange(step int, change jsondoc.Change) Change {
	mask := func(value any) any {
		if value == nil {
			return nil
		}
		f := newField(value, step, change.Field)
		o.run.maskForPlugin(step, f)
		return o.shown(f, change.Field)
	}
	shown := Change{Object: o.Name(), Op: change.Op, Field: veil{objects: []*Object{o}}.redactPointer(change.Field), From: mask(change.From), To: mask(change.To)}
	if o.run.revealsSecret(&o.run.steps[step], change) {
		shown.To = redact.Mask
	}
	if change.Op == jsondoc.Move {
		shown.MovedFrom = &change.Index
	}
	return shown
}

// veil masks secrets in other states of an object, which have no record of their own.
type veil struct {
	objects []*Object
	values  map[string]bool
	// These are for a state in the cluster: the object in the runs that may have
	// left it so, and the variables and a chart's short values that may stand in it.
	applied   []*Object
	variables redact.Redactor
	short     []string
}

func newVeil(objects ...*Object) veil {
	v := veil{objects: slices.DeleteFunc(objects, func(o *Object) bool { return o == nil }), values: map[string]bool{}}
	for _, o := range v.objects {
		v.noteValues(o)
	}
	return v
}

func (v veil) noteValues(o *Object) {
	o.fold().root.walk("", func(_ string, f *field) {
		if f.secret || o.holdsDecrypted(f) {
			v.values[compact(f.value())] = true
		}
	})
}

func (v veil) redact(name string) string {
	for _, o := range v.objects {
		name = o.run.redact(name)
	}
	return name
}

// redactKey masks a key of the map at pointer. One that only the cluster has may
// be from another value of the secret that a key beside it is from.
func (v veil) redactKey(pointer, key string) string {
	recorded, besideSecret := false, false
	for _, o := range v.objects {
		if holder := o.fold().root.at(pointer); holder != nil {
			recorded = recorded || holder.child(key) != nil
			besideSecret = besideSecret || !recorded && slices.ContainsFunc(sortedKeys(holder.fields), func(other string) bool { return v.redact(other) != other })
		}
	}
	if besideSecret && !recorded && !strings.Contains(key, "${") {
		return redact.Mask
	}
	if !recorded {
		key = v.redactLiveKey(key)
	}
	return v.redact(key)
}

// redactPointer goes key by key, since a pointer escapes slashes.
func (v veil) redactPointer(pointer string) (shown string) {
	reached := ""
	for _, key := range jsondoc.SplitPointer(pointer) {
		shown, reached = jsondoc.JoinPointer(shown, v.redactKey(reached, key)), jsondoc.JoinPointer(reached, key)
	}
	return shown
}

// over returns value, which stands at pointer, with secrets masked.
func (v veil) over(value any, pointer string) any {
	_, isMap := value.(map[string]any)
	hidden := len(v.values) > 0 && v.values[compact(value)] || slices.ContainsFunc(v.objects, func(o *Object) bool {
		f, scalar := o.fold().root.at(pointer), text(value)
		unrecorded := len(v.objects) == 1 && (f == nil || !jsondoc.Equal(f.scalar, value)) // it is in the cluster only
		return f != nil && (f.secret || o.holdsDecrypted(f)) || !isMap && o.holdsSecret(pointer) || o.isSecretPatch(pointer, value) ||
			unrecorded && (o.run.variablesMask.Redact(scalar) != scalar || v.hidesLive(value, pointer))
	})
	if (hidden || text(value) != "" && v.mayHaveBeenDecrypted(pointer)) && value != nil {
		return redact.Mask
	}
	switch value := value.(type) {
	case map[string]any:
		fields := make(map[string]any, len(value))
		for key, child := range value {
			fields[v.redactKey(pointer, key)] = v.over(child, jsondoc.JoinPointer(pointer, key))
		}
		return fields
	case []any:
		entries := make([]any, len(value))
		for i, entry := range value {
			entries[i] = v.over(entry, pointer+"/"+strconv.Itoa(i))
		}
		return entries
	}
	return value
}

// mayHaveBeenDecrypted reports whether a field that only the cluster has is in an
// object with decrypted values. It may be one that Git no longer has.
func (v veil) mayHaveBeenDecrypted(pointer string) bool {
	return !strings.HasPrefix(pointer, "/metadata/") &&
		slices.ContainsFunc(v.objects, func(o *Object) bool { return len(o.fold().decrypted) > 0 }) &&
		!slices.ContainsFunc(v.objects, func(o *Object) bool { return o.fold().root.at(pointer) != nil })
}

// Redact masks the run's secrets, and the object's own data if it is a Secret, in text.
func (o *Object) Redact(message string) string {
	var secrets redact.Redactor
	o.fold().root.walk("", func(pointer string, f *field) {
		if f.isLeaf() && (f.secret || o.holdsSecret(pointer)) {
			secrets.Add(text(f.scalar))
		}
	})
	return o.run.redact(o.run.Redact(secrets.Redact(message)))
}

// Redact masks the run's secret variables and values, and what it decrypted, in text.
func (r *Run) Redact(message string) string {
	return r.variablesMask.WithDecrypted(slices.Concat(r.decrypted, r.secretTexts())).Redact(message)
}

// compact returns a value as one line of JSON.
func compact(value any) string {
	var line strings.Builder
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // it was decoded from JSON
	return strings.TrimSpace(line.String())
}
