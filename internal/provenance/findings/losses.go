package findings

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/internal/provenance/internal/show"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
	"github.com/sluice-gitops/sluice/stages/kit/yamlpos"
)

const (
	patchReplacesWhole stages.Code = "patch-replaces-whole"
	patchSideEffect    stages.Code = "patch-side-effect"
)

// loss is what a patch removed from one place without saying so.
type loss struct {
	// whole is the list or map that was replaced, or "" for a side effect.
	whole string
	// lost names the removed fields and entries.
	lost []string
	// severe means that one of them had content and a name.
	severe bool
}

// findLosses reports lists and maps that a patch replaced whole, and fields that it dropped without mentioning them.
func (a *analysis) findLosses(patch *provenance.Patch) {
	patch.VisitEffects(func(o *provenance.Object, step int, effect stages.Effect) {
		if !slices.ContainsFunc(effect.Changes, func(c jsondoc.Change) bool { return c.Op == jsondoc.Remove || c.Op == jsondoc.Replace }) {
			return
		}
		before := o.DocumentBefore(step)
		after := o.DocumentBefore(step + 1)
		var losses []loss
		if patch.Type == stages.JSON6902 {
			losses = lostToOperations(patch.Use(), before, after)
		} else {
			losses = lostToMerge("", o.MergePatch(step), before, after)
		}
		for _, l := range losses {
			a.addForPatch(patch, l.finding(patch, o))
		}
	})
}

func (l loss) finding(patch *provenance.Patch, o *provenance.Object) Finding {
	finding := Finding{Code: patchReplacesWhole, Severity: stages.Note}
	if l.severe {
		finding.Severity = stages.Warning
	}
	switch whole := jsondoc.FieldName(l.whole); {
	case l.whole == "":
		finding.Code = patchSideEffect
		finding.Title = "patch removes a field that it does not mention"
		finding.Detail = fmt.Sprintf("%s loses %s: a strategic merge drops blank values, and list entries that share a key", o.Name(), show.List(l.lost))
		finding.Fix = "write this as a JSON 6902 patch, which touches only its paths"
	case patch.Type == stages.JSON6902:
		finding.Title = "patch replaces a whole list or map"
		finding.Detail = fmt.Sprintf("\"add\" on %s overwrites what is there, so %s loses %s", l.whole, o.Name(), show.List(l.lost))
		finding.Fix = fmt.Sprintf("add one entry at a time, at %s/KEY for a map or %s/- for a list; write \"replace\" if the loss is meant", l.whole, l.whole)
	default:
		finding.Title = "patch replaces a whole list"
		finding.Detail = fmt.Sprintf("kustomize knows no merge key for %s, so %s loses %s", whole, o.Name(), show.List(l.lost))
		finding.Fix = "repeat the entries in the patch, or change them one by one with a JSON 6902 patch"
		if o.Final != nil && kubeobj.IsFluxKustomization(o.Final) && l.whole == "/spec/patches" {
			finding.sluiceFix = `write the inner patch here with "recursive: true", which keeps each child's own patches`
		}
	}
	return finding
}

// lostToOperations finds each "add" on a map or list that was there already.
func lostToOperations(use *stages.PatchUse, before, after map[string]any) []loss {
	documents := patchDocuments(use)
	if len(documents) == 0 {
		return nil
	}
	var losses []loss
	for _, operation := range documents[0].Content {
		pointer := yamlpos.Text(operation, "path")
		if pointer == "" || pointer[0] != '/' || yamlpos.Text(operation, "op") != "add" {
			continue
		}
		parent, _ := jsondoc.ValueAt(before, pointer[:strings.LastIndex(pointer, "/")])
		if _, inserts := parent.([]any); inserts {
			continue
		}
		was, _ := jsondoc.ValueAt(before, pointer)
		now, kept := jsondoc.ValueAt(after, pointer)
		if !kept {
			continue
		}
		if l := missing(pointer, was, now); len(l.lost) > 0 {
			l.whole = pointer
			l.severe = true
			losses = append(losses, l)
		}
	}
	return losses
}

// lostToMerge walks the patch's body beside the object before and after it.
func lostToMerge(pointer string, body, before, after any) (losses []loss) {
	if hasDirective(body) {
		return nil
	}
	if list, isList := before.([]any); isList && body != nil && jsondoc.Equal(body, after) {
		if l := missing(pointer, list, after); len(l.lost) > 0 {
			l.whole = pointer
			return []loss{l}
		}
		return nil
	}
	visitChildren(pointer, before, func(name, key string, was any) {
		written, mentioned := counterpart(body, key, was)
		now, kept := survivor(before, after, key, was)
		explicit := written == nil || hasDirective(written)
		switch {
		case mentioned && explicit:
		case !kept && !mentioned && sameShape(before, after):
			losses = append(losses, loss{lost: []string{name}, severe: was != nil})
		case kept && !jsondoc.Equal(was, now):
			losses = append(losses, lostToMerge(jsondoc.JoinPointer(pointer, key), written, was, now)...)
		}
	})
	return losses
}

// missing lists the entries and fields of before that after lacks.
func missing(pointer string, before, after any) (l loss) {
	entries, _ := before.([]any)
	visitChildren(pointer, before, func(name, key string, was any) {
		now, kept := survivor(before, after, key, was)
		if kept {
			inner := missing(jsondoc.JoinPointer(pointer, key), was, now)
			l.lost = append(l.lost, inner.lost...)
			l.severe = l.severe || inner.severe
			return
		}
		// Swapping a list of plain values, or of nameless entries, for another is what a patch is for.
		replacements, _ := after.([]any)
		_, isMap := was.(map[string]any)
		keyedListShrank := jsondoc.SameEntry(was, was) && len(replacements) < len(entries)
		isChildPatch := isMap && pointer == "/spec/patches"
		named := entries == nil || keyedListShrank || isChildPatch
		l.lost = append(l.lost, name)
		l.severe = l.severe || named
	})
	return l
}

// visitChildren calls visit with the name, key and value of each child of a map or list.
func visitChildren(pointer string, value any, visit func(name, key string, child any)) {
	switch value := value.(type) {
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			visit(jsondoc.FieldName(jsondoc.JoinPointer(pointer, key)), key, value[key])
		}
	case []any:
		for i, entry := range value {
			name := jsondoc.FieldName(pointer + "/" + strconv.Itoa(i))
			if label, named := jsondoc.Child(entry, "name"); named {
				name += " (" + show.Scalar(label) + ")"
			}
			visit(name, strconv.Itoa(i), entry)
		}
	}
}

// counterpart finds the child of holder that has this key in a map, or that matches value in a list.
func counterpart(holder any, key string, value any) (any, bool) {
	entries, isList := holder.([]any)
	if !isList {
		return jsondoc.Child(holder, key)
	}
	for _, same := range []func(a, b any) bool{jsondoc.Equal, jsondoc.SameEntry} {
		if i := slices.IndexFunc(entries, func(entry any) bool { return same(entry, value) }); i >= 0 {
			return entries[i], true
		}
	}
	return nil, false
}

// survivor finds what a child of before has become. Of two entries with one
// merge key, one is lost if a single such entry is left.
func survivor(before, after any, key string, was any) (now any, kept bool) {
	alike := func(list any) int {
		entries, _ := list.([]any)
		return len(slices.DeleteFunc(slices.Clone(entries), func(entry any) bool { return !jsondoc.SameEntry(entry, was) }))
	}
	now, kept = counterpart(after, key, was)
	if !kept {
		return now, false
	}
	return now, jsondoc.Equal(now, was) || alike(after) >= alike(before)
}

func sameShape(a, b any) bool { return fmt.Sprintf("%T", a) == fmt.Sprintf("%T", b) }

// hasDirective reports whether a part of a patch has "$patch: delete" or "$patch: replace".
func hasDirective(body any) bool {
	if entries, isList := body.([]any); isList {
		return slices.ContainsFunc(entries, func(entry any) bool {
			fields, _ := entry.(map[string]any)
			return len(fields) == 1 && hasDirective(fields)
		})
	}
	directive, _ := jsondoc.Child(body, "$patch")
	return directive == "delete" || directive == "replace"
}
