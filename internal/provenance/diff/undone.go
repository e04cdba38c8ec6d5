package diff

import (
	"slices"
	"strings"

	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
	"github.com/sluice-gitops/sluice/stages/kit/redact"
)

// Undone describes an edit that an apply of the object has undone. Each field goes from the edited value to the rendered one.
func Undone(o *provenance.Object, edit stages.UndoneEdit, focus Focus) (fields []FieldChange) {
	cause := "undoes an edit"
	if edit.Manager != "" {
		cause += " by " + edit.Manager
	}
	for _, whole := range edit.Changes {
		for _, change := range byLeaf(whole) {
			if focus.File != "" || !strings.HasPrefix(change.Field+"/", focus.Field+"/") {
				continue
			}
			field := FieldChange{Op: change.Op, Cause: cause}
			field.Field, field.From = maskLive(o, change.Field, change.From)
			_, field.To = maskLive(o, change.Field, change.To)
			if o.Has(change.Field) {
				field.By = o.AuthorOf(change.Field)
			}
			fields = append(fields, field)
		}
	}
	return fields
}

// maskLive masks a field that was read from the cluster. In an object that holds a secret, or whose patches and values
// can hold one, any text that the render lacks may be another version of that secret.
func maskLive(o *provenance.Object, pointer string, value any) (string, any) {
	kind, _ := o.Resource()
	isFluxObject := slices.ContainsFunc([]string{"fluxcd", "sluice"}, func(word string) bool { return strings.Contains(kind.Group, word) })
	mayHoldSecret := isFluxObject || strings.Contains(o.YAML(), redact.Mask)
	secrets := provenance.ClusterSecrets{Runs: []*provenance.Run{o.Run()}, Unknown: mayHoldSecret && !IsPlain(pointer, value)}
	redactor := secrets.Redactor(o, o.Document())
	return redactor.Pointer(pointer), redactor.Value(value, pointer)
}

// IsPlain reports whether a value is an image, a number or a boolean. Those say much about a failure, and little else.
func IsPlain(pointer string, value any) bool {
	switch value.(type) {
	case string:
		keys := jsondoc.SplitPointer(pointer)
		return len(keys) > 0 && keys[len(keys)-1] == "image"
	case map[string]any, []any:
		return false
	}
	return true
}
