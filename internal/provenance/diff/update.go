package diff

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/internal/provenance/internal/show"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
	"github.com/sluice-gitops/sluice/stages/kit/redact"
)

func betweenRenders(o, old *provenance.Object) Difference {
	difference := newUpdate(o, old.Document(), o.Document(), old, provenance.NewRedactor(o, old))
	difference.Was = old
	isNewObject := o.IsHook() || o.ClusterKey() != old.ClusterKey() // Helm recreates a hook
	if marker := o.SkippedBy(!isNewObject); marker != "" {
		difference.markSkipped(marker)
		return difference
	}
	if field := immutableChange(old, difference.Changes); field != "" && !isNewObject {
		difference.MarkImmutable(o, jsondoc.FieldName(field)+" is immutable")
	}
	return difference
}

// FromCluster describes the change from the object in the cluster to the result of applying o.
func FromCluster(o *provenance.Object, live, applied map[string]any, secrets provenance.ClusterSecrets) Difference {
	return newUpdate(o, live, applied, nil, secrets.Redactor(o, live))
}

func newUpdate(o *provenance.Object, before, after map[string]any, old *provenance.Object, redactor provenance.Redactor) Difference {
	difference := newDifference(o, Update)
	shownAfter := redactor.Value(after, "")
	for _, change := range jsondoc.Diff(before, after) {
		shown := provenance.Change{Object: o.Name(), Op: change.Op, Field: redactor.Pointer(change.Field), From: redactor.Value(change.From, change.Field), To: redactor.Value(change.To, change.Field)}
		if change.Op == jsondoc.Replace && shown.To == redact.Mask {
			markChanged(shownAfter, change.Field)
		}
		difference.Changes = append(difference.Changes, CausedChange{Change: shown, Cause: causeOf(o, change, old)})
	}
	shownBefore := redactor.Value(before, "")
	difference.Diff = show.Diff(show.YAML(shownBefore), show.YAML(shownAfter))
	difference.Versions = changedVersions(shownBefore, shownAfter)
	difference.Is = o
	return difference
}

// markChanged annotates the masked value at pointer, so that a diff shows a line for it.
func markChanged(document any, pointer string) {
	const changed = redact.Mask + " (changed)"
	if value, _ := jsondoc.ValueAt(document, pointer); value != redact.Mask {
		return
	}
	split := strings.LastIndex(pointer, "/")
	key := jsondoc.SplitPointer(pointer[split:])[0]
	parent, _ := jsondoc.ValueAt(document, pointer[:split])
	switch parent := parent.(type) {
	case map[string]any:
		parent[key] = changed
	case []any:
		index, _ := strconv.Atoi(key) // ValueAt has found the entry
		parent[index] = changed
	}
}

func causeOf(o *provenance.Object, change jsondoc.Change, old *provenance.Object) string {
	if change.Op != jsondoc.Remove {
		if !o.Has(change.Field) {
			return "set by the API server"
		}
		cause := o.AuthorOf(change.Field)
		if old != nil && cause.Kind == stages.StepResource && old.AuthorOf(change.Field).Kind != stages.StepResource && change.Op == jsondoc.Replace {
			return fmt.Sprintf("set by %s, and no longer by %s", cause, old.AuthorOf(change.Field))
		}
		if old == nil || change.Op != jsondoc.Replace {
			return "set by " + cause.String()
		}
		var authors []string
		for _, author := range o.AuthorsOfChange(old, change.Field) {
			authors = append(authors, author.String())
		}
		return "set by " + strings.Join(authors, ", and by ")
	}
	if step, removed := o.RemovedBy(change); removed {
		return "removed by " + o.Run().StepAuthor(step).String()
	}
	if old == nil {
		return "no longer rendered"
	}
	return "no longer set by " + old.AuthorOf(change.Field).String()
}
