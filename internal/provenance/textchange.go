package provenance

import (
	"cmp"
	"slices"
	"strings"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/yamlpos"
)

// AuthorsOfChange returns who made the field at pointer differ from that of an earlier version of the object.
// A text can have several authors, its file and its variables, and only those whose part has changed count.
func (o *Object) AuthorsOfChange(earlier *Object, pointer string) (authors []Author) {
	text := o.writtenText(pointer)
	earlierText := earlier.writtenText(pointer)
	last := o.AuthorOf(pointer)
	if text == "" || earlierText == "" {
		return []Author{last}
	}
	if text != earlierText {
		authors = append(authors, o.authorOfLine(pointer, firstDifferentLine(text, earlierText)))
	}
	changed := slices.DeleteFunc(VariablesIn(o.beforeSubstitution(pointer)), func(name string) bool {
		isUnchanged := o.run.variables.Values[name].Value == earlier.run.variables.Values[name].Value
		return isUnchanged && slices.Contains(VariablesIn(earlier.beforeSubstitution(pointer)), name)
	})
	if len(changed) > 0 {
		variables := last
		o.creditVariables(&variables, changed)
		authors = append(authors, variables)
	}
	if len(authors) == 0 {
		return []Author{last}
	}
	return authors
}

// writtenText returns the text at pointer with its variables as written, or "" if the field is no text.
func (o *Object) writtenText(pointer string) string {
	value, _ := o.Value(pointer)
	text, _ := value.(string)
	return cmp.Or(o.beforeSubstitution(pointer), text)
}

// authorOfLine returns who wrote a line of the text at pointer. Lines count from 0.
func (o *Object) authorOfLine(pointer string, line int) Author {
	w := o.author(o.fold().root.at(pointer))
	if o.run.steps[w.step].Kind != stages.StepResource {
		if o.beforeSubstitution(pointer) == "" {
			return o.AuthorOf(pointer)
		}
		return o.run.StepAuthor(w.step)
	}
	author := o.AuthorOf(pointer)
	if author.Kind == stages.StepSubstitution {
		author = o.run.StepAuthor(w.step)
		author.place(o.run, o.Position(pointer))
	}
	found := o.locate(pointer, w)
	if first := yamlpos.BlockLine(found.node); first > 0 {
		author.place(o.run, found.position(first+line))
	}
	return author
}

// firstDifferentLine returns the index of a line of text.
func firstDifferentLine(text, other string) (index int) {
	lines := strings.Split(strings.TrimSuffix(text, "\n"), "\n")
	others := strings.Split(other, "\n")
	for index < min(len(lines)-1, len(others)) && lines[index] == others[index] {
		index++
	}
	return index
}
