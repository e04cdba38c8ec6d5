package provenance

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	sigsyaml "sigs.k8s.io/yaml"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
)

// Author is the step that set a field.
type Author struct {
	// At is the field's own line if it comes from a file, or else the line of the setting that set it.
	At     string          `json:"at"`
	Source string          `json:"source,omitempty"`
	Stage  stages.Name     `json:"stage"`
	Kind   stages.StepKind `json:"kind"`
	// By names the setting, the variable or the parent.
	By string `json:"by,omitempty"`
	// Written is the line in a patch that has the value, the line that uses a variable, or the line of a chart's value.
	Written string `json:"written,omitempty"`
}

// String names the author in a sentence.
func (a Author) String() string {
	switch {
	case a.By == "":
		return a.At
	case a.Kind == stages.StepTemplate:
		return a.By + ", through " + a.At
	case a.At == "" || strings.HasPrefix(a.By, a.At):
		return a.By
	}
	return a.By + " (" + a.At + ")"
}

// Line is one line of an object's YAML, with secrets masked, and who last set it.
type Line struct {
	Text string `json:"text"`
	// Field is a JSON pointer.
	Field string `json:"field"`
	Author
}

// Blame returns the object's final YAML, line by line.
func (o *Object) Blame() ([]Line, error) {
	text, err := sigsyaml.Marshal(o.masked(o.fold().root, ""))
	if err != nil {
		return nil, err
	}
	var document yaml.Node
	if err := yaml.Unmarshal(text, &document); err != nil {
		return nil, err
	}
	starts := map[int]string{}
	pointersByLine(document.Content[0], "", starts)

	var lines []Line
	var line Line
	for text := range strings.Lines(string(text)) {
		if pointer, starts := starts[len(lines)+1]; starts { // otherwise the line continues a long value
			line = Line{Field: pointer, Author: o.AuthorOf(pointer)}
		}
		line.Text = strings.TrimSuffix(text, "\n")
		lines = append(lines, line)
	}
	return lines, nil
}

// pointersByLine notes the innermost field that starts on each line.
func pointersByLine(node *yaml.Node, pointer string, starts map[int]string) {
	for i, child := range node.Content {
		inner := pointer + "/" + strconv.Itoa(i)
		line := child.Line
		if node.Kind == yaml.MappingNode {
			if i%2 == 0 {
				continue
			}
			inner = jsondoc.JoinPointer(pointer, node.Content[i-1].Value)
			line = node.Content[i-1].Line
		}
		starts[line] = inner
		pointersByLine(child, inner, starts)
	}
}

// AuthorOf returns who last set the field at pointer, or else the nearest field above it.
func (o *Object) AuthorOf(pointer string) Author {
	f := o.fold().root
	reached := ""
	for _, key := range jsondoc.SplitPointer(pointer) {
		if f.child(key) == nil {
			break
		}
		f = f.child(key)
		reached = jsondoc.JoinPointer(reached, key)
	}
	last := f.writes[len(f.writes)-1]
	if o.run.steps[last.step].Kind == stages.StepEncoding && len(f.writes) > 1 {
		last = f.writes[len(f.writes)-2]
	}
	step := &o.run.steps[last.step]
	author := o.run.StepAuthor(last.step)
	switch found := o.locate(reached, last); {
	case step.Kind == stages.StepResource:
		author.place(o.run, cmp.Or(found.position(found.line), stages.At(step.File, 0)))
	case step.Kind == stages.StepTemplate:
		o.creditValues(&author, last.pointer)
	case step.Patch != nil:
		author.Written = o.run.shown(found.position(found.line))
		o.creditParent(&author, step, found.node, f)
	case step.Kind == stages.StepResourceSet:
		author.place(o.run, found.position(found.line))
	case step.Kind == stages.StepSubstitution && last.from != nil:
		o.creditVariables(&author, VariablesIn(last.from))
		author.Written = o.run.shown(o.Position(reached))
	case step.Kind == stages.StepDecryption:
		author.Written = o.run.shown(o.Position(reached))
	case step.Kind == stages.StepHash || step.Kind == stages.StepNameReference:
		author.place(o.run, o.Position(reached)) // these steps have no line of their own
	}
	return author
}

func (a *Author) place(run *Run, at stages.Position) {
	if at != (stages.Position{}) {
		a.At = run.shown(at)
		a.Source = run.Original(at).Source
	}
}

// StepAuthor returns the step at index as an author.
func (r *Run) StepAuthor(index int) Author {
	step := &r.steps[index]
	author := Author{Stage: step.Stage, Kind: step.Kind, By: cmp.Or(step.Field, unnamed(step.Kind))}
	author.place(r, step.At)
	switch {
	case step.Kind == stages.StepResource || step.Template != "":
		author.By = ""
		author.place(r, stages.At(step.File, 0))
	case step.Kind == stages.StepInheritance:
		author.By += ", handed down"
	case isCarried(step):
		author.By = carriedName(step)
	case step.Patch != nil && step.Patch.InheritedFrom != nil:
		author.By = "recursive patch of " + step.Patch.InheritedFrom.Kustomization
	case step.Patch != nil && step.Patch.Injected:
		author.By += ", put there by a parent's patch"
	}
	return author
}

// RemovedBy returns the step that removed the field which change removes, or a field above it.
func (o *Object) RemovedBy(change jsondoc.Change) (step int, found bool) {
	for _, e := range slices.Backward(o.events) {
		if slices.ContainsFunc(e.Changes, func(c jsondoc.Change) bool {
			if c.Op != jsondoc.Remove {
				return false
			}
			removesAncestor := strings.HasPrefix(change.Field+"/", c.Field+"/") && !isIndex(c.Field)
			return removesAncestor || jsondoc.Equal(c.From, change.From)
		}) {
			return e.step, true
		}
	}
	return 0, false
}
