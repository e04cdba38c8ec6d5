package provenance

import (
	"slices"
	"strings"

	"github.com/sluice-gitops/sluice/internal/provenance/internal/show"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
)

// HistoryEntry is what one step did to one object.
type HistoryEntry struct {
	Object string `json:"object"`
	Author
	// Action is created, changed, deleted or unchanged.
	Action  string   `json:"action"`
	Changes []Change `json:"changes,omitempty"`
	// Diff is a unified diff of the object's YAML, with secrets masked.
	Diff string `json:"diff,omitempty"`
}

// History returns every step that touched the object, in order. It includes the
// patches that selected the object and changed nothing.
func (o *Object) History() []HistoryEntry {
	entries := map[int]HistoryEntry{}
	previous := ""
	o.replay(len(o.run.steps), func(e event, root *field) {
		entry := HistoryEntry{Object: o.Name(), Author: o.run.StepAuthor(e.step), Action: "changed"}
		text := show.YAML(o.masked(root, ""))
		switch {
		case e.Created != nil:
			entry.Action = "created"
			entry.place(o.run, o.Position(""))
		case e.Deleted:
			entry.Action = "deleted"
			text = ""
		}
		for _, change := range e.Changes {
			entry.Changes = append(entry.Changes, o.maskedChange(e.step, change))
		}
		entry.Diff = show.Diff(previous, text)
		previous = text
		if o.run.steps[o.CreatedBy()].Kind == stages.StepCluster {
			entry.Diff = liveDiff(entry)
		}
		entries[e.step] = entry
	})
	var history []HistoryEntry
	for i, step := range o.run.steps {
		entry, touched := entries[i]
		switch {
		case step.Rehearsed:
		case touched:
			history = append(history, entry)
		case step.Patch != nil && !step.Failed && slices.Contains(step.Patch.Matched, o.id):
			history = append(history, HistoryEntry{Object: o.Name(), Author: o.run.StepAuthor(i), Action: "unchanged"})
		}
	}
	return history
}

// HistoryOf is [Object.History] for the field at a JSON pointer. It has only the steps that changed the field.
func (o *Object) HistoryOf(pointer string) (history []HistoryEntry) {
	previous := ""
	o.replay(len(o.run.steps), func(e event, root *field) {
		entry := HistoryEntry{Object: o.Name(), Author: o.run.StepAuthor(e.step), Action: "changed"}
		text := ""
		if value, found := jsondoc.ValueAt(o.masked(root, ""), pointer); found && !e.Deleted {
			text = show.YAML(value)
		}
		for _, change := range e.Changes {
			if strings.HasPrefix(change.Field+"/", pointer+"/") || strings.HasPrefix(pointer, change.Field+"/") {
				entry.Changes = append(entry.Changes, o.maskedChange(e.step, change))
			}
		}
		switch {
		case previous == "":
			entry.Action = "created"
		case text == "":
			entry.Action = "deleted"
		}
		if e.Created != nil {
			found := o.locate(pointer, write{step: e.step, pointer: pointer})
			entry.place(o.run, found.position(found.line))
		}
		entry.Diff = show.Diff(previous, text)
		isMaskedChange := text != "" && len(entry.Changes) > 0
		if (entry.Diff != "" || isMaskedChange) && !o.run.steps[e.step].Rehearsed {
			history = append(history, entry)
		}
		previous = text
	})
	return history
}

// History returns what the patch did to each object that it selected.
func (p *Patch) History() []HistoryEntry {
	var history []HistoryEntry
	for _, step := range p.steps {
		for _, id := range p.run.steps[step].Patch.Matched {
			if o := p.run.allObjects[id]; p.visible.Passes(o) {
				history = append(history, o.historyAt(step)...)
			}
		}
	}
	return history
}

// historyAt returns the part of [Object.History] that has the author of one step.
func (o *Object) historyAt(step int) []HistoryEntry {
	author := o.run.StepAuthor(step)
	return slices.DeleteFunc(o.History(), func(entry HistoryEntry) bool { return entry.Author != author })
}
