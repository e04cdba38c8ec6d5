package provenance

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/sluice-gitops/sluice/internal/provenance/internal/show"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
	"github.com/sluice-gitops/sluice/stages/kit/redact"
)

// Redactor masks secrets in other states of an object, which have no record of their own.
type Redactor struct {
	objects []*Object
	values  map[string]bool
	// These are for a state in the cluster: the object in the runs that may have
	// left it so, and the variables and a chart's short values that may stand in it.
	applied   []*Object
	variables redact.Redactor
	short     []string
}

func NewRedactor(objects ...*Object) Redactor {
	v := Redactor{objects: slices.DeleteFunc(objects, func(o *Object) bool { return o == nil }), values: map[string]bool{}}
	for _, o := range v.objects {
		v.noteValues(o)
	}
	return v
}

func (v Redactor) noteValues(o *Object) {
	o.fold().root.walk("", func(_ string, f *field) {
		if f.secret || o.holdsDecrypted(f) {
			v.values[show.JSON(f.value())] = true
		}
	})
}

func (v Redactor) Text(name string) string {
	for _, o := range v.objects {
		name = o.run.RedactNames(name)
	}
	return name
}

// redactKey masks a key of the map at pointer. One that only the cluster has may
// be from another value of the secret that a key beside it is from.
func (v Redactor) redactKey(pointer, key string) string {
	recorded, besideSecret := false, false
	for _, o := range v.objects {
		if holder := o.fold().root.at(pointer); holder != nil {
			recorded = recorded || holder.child(key) != nil
			besideSecret = besideSecret || !recorded && slices.ContainsFunc(slices.Sorted(maps.Keys(holder.fields)), func(other string) bool { return v.Text(other) != other })
		}
	}
	if besideSecret && !recorded && !strings.Contains(key, "${") {
		return redact.Mask
	}
	if !recorded {
		key = v.redactLiveKey(key)
	}
	return v.Text(key)
}

// Pointer goes key by key, since a pointer escapes slashes.
func (v Redactor) Pointer(pointer string) (shown string) {
	reached := ""
	for _, key := range jsondoc.SplitPointer(pointer) {
		shown, reached = jsondoc.JoinPointer(shown, v.redactKey(reached, key)), jsondoc.JoinPointer(reached, key)
	}
	return shown
}

// Value returns value, which stands at pointer, with secrets masked.
func (v Redactor) Value(value any, pointer string) any {
	_, isMap := value.(map[string]any)
	hidden := len(v.values) > 0 && v.values[show.JSON(value)] || slices.ContainsFunc(v.objects, func(o *Object) bool {
		f, scalar := o.fold().root.at(pointer), show.Scalar(value)
		unrecorded := len(v.objects) == 1 && (f == nil || !jsondoc.Equal(f.scalar, value)) // it is in the cluster only
		return f != nil && (f.secret || o.holdsDecrypted(f)) || !isMap && o.holdsSecret(pointer) || o.isSecretPatch(pointer, value) ||
			unrecorded && (o.run.variablesMask.Redact(scalar) != scalar || v.hidesLive(value, pointer))
	})
	if (hidden || show.Scalar(value) != "" && v.mayHaveBeenDecrypted(pointer)) && value != nil {
		return redact.Mask
	}
	switch value := value.(type) {
	case map[string]any:
		fields := make(map[string]any, len(value))
		for key, child := range value {
			fields[v.redactKey(pointer, key)] = v.Value(child, jsondoc.JoinPointer(pointer, key))
		}
		return fields
	case []any:
		entries := make([]any, len(value))
		for i, entry := range value {
			entries[i] = v.Value(entry, pointer+"/"+strconv.Itoa(i))
		}
		return entries
	}
	return value
}

// mayHaveBeenDecrypted reports whether a field that only the cluster has is in an
// object with decrypted values. It may be one that Git no longer has.
func (v Redactor) mayHaveBeenDecrypted(pointer string) bool {
	return !strings.HasPrefix(pointer, "/metadata/") &&
		slices.ContainsFunc(v.objects, func(o *Object) bool { return len(o.fold().decrypted) > 0 }) &&
		!slices.ContainsFunc(v.objects, func(o *Object) bool { return o.fold().root.at(pointer) != nil })
}

// hidesLive reports whether a value that only the cluster has may be a secret.
func (v Redactor) hidesLive(value any, pointer string) bool {
	return v.variables.Redact(show.Scalar(value)) != show.Scalar(value) || slices.Contains(v.short, show.Scalar(value)) || slices.ContainsFunc(v.applied, func(o *Object) bool {
		f := o.fold().root.at(pointer)
		return f != nil && (f.secret || o.holdsDecrypted(f))
	})
}

// redactLiveKey masks a key that only the cluster has.
func (v Redactor) redactLiveKey(key string) string {
	for _, o := range v.applied {
		key = o.run.RedactNames(key)
	}
	for _, secret := range v.variables.Secrets() {
		if redact.Distinctive(secret) {
			key = strings.ReplaceAll(key, secret, redact.Mask)
		}
	}
	return key
}
