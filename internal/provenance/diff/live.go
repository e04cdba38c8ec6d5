package diff

import (
	"maps"
	"slices"
	"strings"

	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
)

// liveChanges lists what live patches do to an object that is not rendered. A field that the
// earlier run patched too is compared with that run's value, and any other with the cluster's.
func liveChanges(was, is *provenance.Object, focus Focus) (fields []FieldChange) {
	var before, after map[string]*provenance.LiveChange
	if was != nil {
		before = was.LiveChanges()
	}
	if is != nil {
		after = is.LiveChanges()
	}
	for _, pointer := range slices.Sorted(maps.Keys(after)) {
		change := after[pointer]
		old := before[pointer]
		unchanged := old != nil && jsondoc.Equal(old.Value, change.Value)
		if unchanged || !focus.hasLiveChange(is.Run(), pointer, change) {
			continue
		}
		by := is.Run().StepAuthor(change.Step)
		field := FieldChange{Field: change.Field, Op: change.Op, From: change.From, To: change.To, By: by, Cause: "set by " + by.String()}
		if old != nil {
			field.Op = jsondoc.Replace
			field.From = old.To
		}
		fields = append(fields, field)
	}
	for _, pointer := range slices.Sorted(maps.Keys(before)) {
		old := before[pointer]
		if after[pointer] != nil || !focus.hasLiveChange(was.Run(), pointer, old) {
			continue
		}
		by := was.Run().StepAuthor(old.Step)
		fields = append(fields, FieldChange{Field: old.Field, Op: jsondoc.Replace, From: old.To, To: old.From, By: by, Cause: "no longer set by " + by.String()})
	}
	return fields
}

func (f Focus) hasLiveChange(run *provenance.Run, pointer string, change *provenance.LiveChange) bool {
	related := strings.HasPrefix(pointer+"/", f.Field+"/") || strings.HasPrefix(f.Field, pointer+"/")
	if !related {
		return false
	}
	return f.File == "" || f.hasPatch(run, change.Step)
}
