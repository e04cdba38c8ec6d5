package provenance

import (
	"cmp"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff"
	"sigs.k8s.io/yaml"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/redact"
)

// Episode is what one step did to one object.
type Episode struct {
	Object string `json:"object"`
	Author
	// Action is created, changed, deleted or unchanged.
	Action  string   `json:"action"`
	Changes []Change `json:"changes,omitempty"`
	// Diff is a unified diff of the object's YAML, with secrets masked.
	Diff string `json:"diff,omitempty"`
}

// Story returns all that happened to the object, in order. Patches that
// selected it and changed nothing are in it too.
func (o *Object) Story() []Episode {
	episodes, previous := map[int]Episode{}, ""
	o.replay(len(o.run.steps), func(e event, root *field) {
		episode := Episode{Object: o.Name(), Author: o.run.authorOf(e.step), Action: "changed"}
		text := toYAML(o.shown(root, ""))
		switch {
		case e.Created != nil:
			episode.Action = "created"
			episode.place(o.run, o.Written(""))
		case e.Deleted:
			episode.Action, text = "deleted", ""
		}
		for _, change := range e.Changes {
			episode.Changes = append(episode.Changes, o.shownChange(e.step, change))
		}
		episode.Diff, previous = unified(previous, text), text
		if o.run.steps[o.created()].Kind == stages.StepCluster {
			episode.Diff = liveDiff(episode)
		}
		episodes[e.step] = episode
	})
	var story []Episode
	for i, step := range o.run.steps {
		episode, touched := episodes[i]
		switch {
		case step.Rehearsed:
		case touched:
			story = append(story, episode)
		case step.Patch != nil && !step.Failed && slices.Contains(step.Patch.Matched, o.id):
			story = append(story, Episode{Object: o.Name(), Author: o.run.authorOf(i), Action: "unchanged"})
		}
	}
	return story
}

// Story returns what the patch did to each object that it selected.
func (p *Patch) Story() []Episode {
	var story []Episode
	for _, step := range p.steps {
		for _, id := range p.run.steps[step].Patch.Matched {
			if !p.shown.Passes(p.run.known[id]) {
				continue
			}
			author := p.run.authorOf(step)
			for _, episode := range p.run.known[id].Story() {
				if episode.Author == author {
					story = append(story, episode)
				}
			}
		}
	}
	return story
}

// Covers reports whether the patch is listed or written at a line of file, or anywhere in it for line 0.
func (p *Patch) Covers(file string, line int) bool {
	at, text := p.step().At, p.use().TextAt
	if file == p.File || file == at.File && line == 0 {
		return true
	}
	last := at.Line
	if text.File == at.File {
		last = text.Line + strings.Count(strings.TrimRight(p.use().Text, "\n"), "\n")
	}
	return file == at.File && at.Line <= line && line <= last
}

// Find returns the run's objects that query names, deleted ones too. A query is
// Kind/namespace/name or Kind/name, by the name that the object ends with or began with.
func (r *Run) Find(query string) []*Object {
	kind, rest, _ := strings.Cut(query, "/")
	named := func(i identity) bool {
		return strings.EqualFold(kind, i.id.Kind) && (rest == i.id.Name || rest == cmp.Or(i.id.Namespace, r.ReleaseNamespace())+"/"+i.id.Name)
	}
	for _, is := range []func(*Object) bool{
		func(o *Object) bool { return named(o.last()) },
		func(o *Object) bool { return slices.ContainsFunc(o.timeline(), named) },
	} {
		if found := slices.DeleteFunc(slices.Clone(r.known), func(o *Object) bool { return !is(o) }); len(found) > 0 {
			return found
		}
	}
	return nil
}

func toYAML(value any) string {
	text, err := yaml.Marshal(value)
	if err != nil {
		return redact.Mask // not for a value that came from JSON
	}
	return string(text)
}

// unified returns the hunks of a diff, without its two header lines.
func unified(before, after string) string {
	diff := udiff.Unified("", "", before, after)
	if start := strings.Index(diff, "@@"); start >= 0 {
		return diff[start:]
	}
	return ""
}
