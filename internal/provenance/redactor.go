package provenance

import (
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/sluice-gitops/sluice/internal/provenance/internal/show"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
	"github.com/sluice-gitops/sluice/stages/kit/redact"
)

// Redactor masks secrets in states of an object that have no record of their own, such as its state in the cluster.
type Redactor struct {
	// objects are the recorded versions of the object.
	objects []*Object
	// values has their secret values, as JSON.
	values map[string]bool

	// The rest is set only for a state in the cluster.

	// applied has the object in each run that may have written that state.
	applied []*Object
	// variables masks the secrets that may occur anywhere within a value.
	variables redact.Redactor
	// short has the secrets that are masked only as a whole value.
	short []string
	// hidesAllLive masks every value, and every free-form key, that only the cluster has.
	hidesAllLive bool
}

// NewRedactor returns a redactor for the given versions of one object. It ignores nil ones.
func NewRedactor(objects ...*Object) Redactor {
	r := Redactor{objects: slices.DeleteFunc(objects, func(o *Object) bool { return o == nil }), values: map[string]bool{}}
	for _, o := range r.objects {
		r.noteValues(o)
	}
	return r
}

func (r Redactor) noteValues(o *Object) {
	o.fold().root.walk("", func(_ string, f *field) {
		if o.isTainted(f) {
			r.values[show.JSON(f.value())] = true
		}
	})
}

// Text applies [Run.RedactNames] of each version's run.
func (r Redactor) Text(name string) string {
	for _, o := range r.objects {
		name = o.run.RedactNames(name)
	}
	return name
}

// redactKey masks a key of the map at pointer. A key that only the cluster has is masked whole if
// a recorded key beside it holds a secret, since it may hold an earlier value of that secret.
func (r Redactor) redactKey(pointer, key string) string {
	if slices.ContainsFunc(r.objects, func(o *Object) bool { return o.isSecretKey(pointer, key) }) {
		return redact.Mask
	}
	if slices.ContainsFunc(r.objects, func(o *Object) bool { return o.fold().root.at(pointer).child(key) != nil }) {
		return r.Text(key)
	}
	if r.hidesAllLive && hasFreeKeys(pointer) {
		return redact.Mask
	}
	if r.hasSecretKey(pointer) && !strings.Contains(key, "${") {
		return redact.Mask
	}
	return r.Text(r.redactLiveKey(key))
}

// hasFreeKeys reports whether pointer is in a map whose keys a person chooses. Other keys are the names of a schema's fields.
func hasFreeKeys(pointer string) bool {
	isChartValue := strings.HasPrefix(pointer+"/", "/spec/values/")
	return isChartValue || slices.Contains([]string{
		"data", "stringData", "binaryData", "labels", "annotations", "matchLabels", "selector", "nodeSelector", "substitute",
	}, path.Base(pointer))
}

// hasSecretKey reports whether a recorded key of the map at pointer holds a secret.
func (r Redactor) hasSecretKey(pointer string) bool {
	for _, o := range r.objects {
		holder := o.fold().root.at(pointer)
		if holder == nil {
			continue
		}
		for key := range holder.fields {
			if r.Text(key) != key {
				return true
			}
		}
	}
	return false
}

// Pointer masks the secrets in a JSON pointer. It works key by key, since a pointer escapes slashes.
func (r Redactor) Pointer(pointer string) (shown string) {
	reached := ""
	for _, key := range jsondoc.SplitPointer(pointer) {
		shown = jsondoc.JoinPointer(shown, r.redactKey(reached, key))
		reached = jsondoc.JoinPointer(reached, key)
	}
	return shown
}

// Value returns value, which stands at pointer, with secrets masked.
func (r Redactor) Value(value any, pointer string) any {
	if value != nil && r.hides(value, pointer) {
		return redact.Mask
	}
	switch value := value.(type) {
	case map[string]any:
		fields := make(map[string]any, len(value))
		for key, child := range value {
			fields[r.redactKey(pointer, key)] = r.Value(child, jsondoc.JoinPointer(pointer, key))
		}
		return fields
	case []any:
		entries := make([]any, len(value))
		for i, entry := range value {
			entries[i] = r.Value(entry, pointer+"/"+strconv.Itoa(i))
		}
		return entries
	}
	return value
}

// RedactValuesOf masks in a message each value that is masked in document.
func (r Redactor) RedactValuesOf(document map[string]any, message string) string {
	var hidden []string
	newField(document, 0, "").walk("", func(pointer string, f *field) {
		if f.scalar != nil && r.hides(f.scalar, pointer) {
			hidden = append(hidden, redact.ScalarsOf(f.scalar)...)
		}
	})
	return redact.New().WithDecrypted(hidden).Redact(message)
}

// hides reports whether the whole value at pointer must be masked.
func (r Redactor) hides(value any, pointer string) bool {
	if len(r.values) > 0 && r.values[show.JSON(value)] {
		return true
	}
	if slices.ContainsFunc(r.objects, func(o *Object) bool { return r.isSecretIn(o, value, pointer) }) {
		return true
	}
	return show.Scalar(value) != "" && r.mayHaveBeenDecrypted(pointer)
}

// isSecretIn reports whether the record of o makes the value at pointer a secret.
func (r Redactor) isSecretIn(o *Object, value any, pointer string) bool {
	f := o.fold().root.at(pointer)
	_, isMap := value.(map[string]any)
	tainted := f != nil && o.isTainted(f)
	isSecretData := !isMap && o.holdsSecret(pointer)
	if tainted || isSecretData || o.isSecretPatch(pointer, value) {
		return true
	}
	recorded := f != nil && jsondoc.Equal(f.scalar, value)
	if recorded || len(r.objects) != 1 {
		return false
	}
	// Only the cluster has the value.
	scalar := show.Scalar(value)
	return o.run.variablesMask.Redact(scalar) != scalar || r.hidesLive(value, pointer)
}

// mayHaveBeenDecrypted reports whether a field that only the cluster has is in an
// object with decrypted values. The field may be a secret that Git no longer has.
func (r Redactor) mayHaveBeenDecrypted(pointer string) bool {
	return !strings.HasPrefix(pointer, "/metadata/") &&
		slices.ContainsFunc(r.objects, func(o *Object) bool { return len(o.fold().decrypted) > 0 }) &&
		!slices.ContainsFunc(r.objects, func(o *Object) bool { return o.fold().root.at(pointer) != nil })
}

// hidesLive reports whether a value that only the cluster has may be a secret.
func (r Redactor) hidesLive(value any, pointer string) bool {
	if r.hidesAllLive && show.Scalar(value) != "" {
		return true
	}
	return r.variables.Redact(show.Scalar(value)) != show.Scalar(value) || slices.Contains(r.short, show.Scalar(value)) || slices.ContainsFunc(r.applied, func(o *Object) bool {
		f := o.fold().root.at(pointer)
		return f != nil && o.isTainted(f)
	})
}

// redactLiveKey masks a key that only the cluster has.
func (r Redactor) redactLiveKey(key string) string {
	for _, o := range r.applied {
		key = o.run.RedactNames(key)
	}
	for _, secret := range r.variables.Secrets() {
		if redact.Distinctive(secret) {
			key = strings.ReplaceAll(key, secret, redact.Mask)
		}
	}
	return key
}
