package provenance

import (
	"slices"

	"github.com/sluice-gitops/sluice/internal/provenance/internal/show"
	"github.com/sluice-gitops/sluice/stages"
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

// History returns all that happened to the object, in order. Patches that
// selected it and changed nothing are in it too.
func (o *Object) History() []HistoryEntry {
	episodes, previous := map[int]HistoryEntry{}, ""
	o.replay(len(o.run.steps), func(e event, root *field) {
		episode := HistoryEntry{Object: o.Name(), Author: o.run.StepAuthor(e.step), Action: "changed"}
		text := show.YAML(o.shown(root, ""))
		switch {
		case e.Created != nil:
			episode.Action = "created"
			episode.place(o.run, o.Position(""))
		case e.Deleted:
			episode.Action, text = "deleted", ""
		}
		for _, change := range e.Changes {
			episode.Changes = append(episode.Changes, o.shownChange(e.step, change))
		}
		episode.Diff, previous = show.Diff(previous, text), text
		if o.run.steps[o.CreatedBy()].Kind == stages.StepCluster {
			episode.Diff = liveDiff(episode)
		}
		episodes[e.step] = episode
	})
	var story []HistoryEntry
	for i, step := range o.run.steps {
		episode, touched := episodes[i]
		switch {
		case step.Rehearsed:
		case touched:
			story = append(story, episode)
		case step.Patch != nil && !step.Failed && slices.Contains(step.Patch.Matched, o.id):
			story = append(story, HistoryEntry{Object: o.Name(), Author: o.run.StepAuthor(i), Action: "unchanged"})
		}
	}
	return story
}

// History returns what the patch did to each object that it selected.
func (p *Patch) History() []HistoryEntry {
	var story []HistoryEntry
	for _, step := range p.steps {
		for _, id := range p.run.steps[step].Patch.Matched {
			if !p.shown.Passes(p.run.known[id]) {
				continue
			}
			author := p.run.StepAuthor(step)
			for _, episode := range p.run.known[id].History() {
				if episode.Author == author {
					story = append(story, episode)
				}
			}
		}
	}
	return story
}
