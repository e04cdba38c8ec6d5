package provenance

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/sluice-gitops/sluice/internal/provenance/internal/show"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
	"github.com/sluice-gitops/sluice/stages/kit/yamlpos"
)

// sourceFile is YAML text, parsed for its lines.
type sourceFile struct {
	lines     []string
	documents []*yaml.Node
}

func parseSource(text string) *sourceFile {
	documents, _ := yamlpos.Documents(text) // invalid YAML has no documents
	return &sourceFile{lines: strings.Split(text, "\n"), documents: documents}
}

func (r *Run) source(file string) *sourceFile {
	if r.files[file] == nil {
		r.files[file] = parseSource(r.Text(file))
	}
	return r.files[file]
}

// Text returns a file of the run's source, or "". [Run.Err] reports a failure to read it.
func (r *Run) Text(file string) string {
	content, _ := r.read(file)
	text, _ := filetree.Text(content)
	return text
}

// Nodes returns the documents of a YAML file with their lines. It returns none for a file that the source lacks.
func (r *Run) Nodes(file string) []*yaml.Node {
	if !r.tree.HasFile(file) {
		return nil
	}
	return r.source(file).documents
}

// find returns the document, or the item of a list, that is the object with the given identity.
func find(documents []*yaml.Node, wanted Identity) *yaml.Node {
	for _, document := range documents {
		kind := yamlpos.Text(document, "kind")
		if items, _ := yamlpos.Child(document, "items"); items != nil && strings.HasSuffix(kind, "List") {
			if item := find(items.Content, wanted); item != nil {
				return item
			}
		}
		if kind == wanted.ID.Kind && yamlpos.Text(document, "metadata", "name") == wanted.ID.Name &&
			yamlpos.Text(document, "metadata", "namespace") == wanted.ID.Namespace &&
			yamlpos.Text(document, "apiVersion") == wanted.ID.ApiVersion() {
			return document
		}
	}
	return nil
}

// location is where a field was written.
type location struct {
	// start is where the text's first line stands, and is zero if that is unknown.
	start stages.Position
	file  *sourceFile
	// node is nil if the text does not have the field.
	node *yaml.Node
	line int
}

func (s location) position(line int) stages.Position {
	if s.start.Line == 0 || line == 0 {
		return stages.Position{}
	}
	s.start.Line += line - 1
	return s.start
}

// into moves the location down to one key. It keeps its line if there is no such key.
func (s *location) into(key string) {
	hasDashes := s.node != nil && s.node.Kind == yaml.SequenceNode && s.node.Style&yaml.FlowStyle == 0
	child, line := yamlpos.Child(s.node, key)
	s.node = child
	if child != nil {
		s.line = line
	}
	if child != nil && hasDashes {
		s.line = yamlpos.EntryLine(s.file.lines, line)
	}
}

// locate finds the field at pointer in the file or patch that w took it from.
func (o *Object) locate(pointer string, w write) location {
	step := &o.run.steps[w.step]
	switch {
	case step.Patch != nil && step.Patch.Type == stages.JSON6902:
		return locateInOperations(step.Patch, w.pointer)
	case step.Patch != nil:
		return o.locateInMerge(w, pointer)
	case step.Kind == stages.StepResourceSet:
		return o.locateInResourceSet(step, w.pointer)
	case step.Kind != stages.StepResource:
		return location{}
	}
	found := location{start: stages.At(step.File, 1), file: o.run.source(step.File)}
	found.node = find(found.file.documents, o.FirstIdentity())
	if found.node != nil {
		found.line = found.node.Line
	}
	for _, key := range jsondoc.SplitPointer(w.pointer) {
		found.into(key)
	}
	return found
}

// mergeDocument returns the document of a strategic merge patch that applied to the object.
func (o *Object) mergeDocument(file *sourceFile, step int) *yaml.Node {
	documents := slices.DeleteFunc(slices.Clone(file.documents), func(document *yaml.Node) bool { return document.Kind != yaml.MappingNode })
	if len(documents) == 1 {
		return documents[0]
	}
	for _, identity := range o.Timeline()[:o.TimelineIndex(step)+1] {
		if document := find(documents, identity); document != nil {
			return document
		}
	}
	return nil
}

func (o *Object) locateInMerge(w write, pointer string) location {
	patch := o.run.steps[w.step].Patch
	found := location{start: patch.TextAt, file: parseSource(patch.Text)}
	found.node = o.mergeDocument(found.file, w.step)
	current := o.fold().root
	then := jsondoc.SplitPointer(w.pointer)
	for i, key := range jsondoc.SplitPointer(pointer) {
		current = current.child(key)
		if found.node != nil && found.node.Kind == yaml.SequenceNode && i < len(then) && current != nil {
			key = cmp.Or(entryLike(found.node, current.value()), then[i])
		}
		found.into(key)
	}
	return found
}

// entryLike returns the index of the entry of list that merges with value, or "".
func entryLike(list *yaml.Node, value any) string {
	for i, entry := range list.Content {
		if written := decode(entry); jsondoc.Equal(written, value) || jsondoc.SameEntry(written, value) {
			return strconv.Itoa(i)
		}
	}
	return ""
}

// locateInOperations finds the last operation of a JSON 6902 patch that covers pointer.
func locateInOperations(patch *stages.PatchUse, pointer string) location {
	found := location{start: patch.TextAt, file: parseSource(patch.Text)}
	keys := jsondoc.SplitPointer(pointer)
	for _, operation := range slices.Backward(operationsOf(found.file)) {
		path := jsondoc.SplitPointer(yamlpos.Text(operation, "path"))
		shared := min(len(path), len(keys))
		covers := slices.EqualFunc(path[:shared], keys[:shared], func(written, key string) bool { return written == key || written == "-" })
		if op := yamlpos.Text(operation, "op"); !covers || op == "test" || op == "remove" {
			continue
		}
		found.node, _ = yamlpos.Child(operation, "value")
		found.line = operation.Line
		if found.node != nil && found.node.Kind != yaml.ScalarNode && shared == len(path) {
			found.line = found.node.Line
		}
		for _, key := range keys[shared:] {
			found.into(key)
		}
		break
	}
	return found
}

func operationsOf(patch *sourceFile) []*yaml.Node {
	if len(patch.documents) == 0 {
		return nil
	}
	return patch.documents[0].Content
}

// decode returns a YAML node in the form that traces hold, or nil if it has none.
func decode(node *yaml.Node) any {
	var value any
	if node == nil || node.Decode(&value) != nil {
		return nil
	}
	wrapped, _ := jsondoc.Document([]byte(`{"value":` + show.JSON(value) + `}`))
	return wrapped["value"]
}

// Position returns where the field at pointer was last set. If that is not known, it returns
// the position of the nearest field above it, or of the object.
func (o *Object) Position(pointer string) stages.Position {
	f := o.fold().root.at(pointer)
	if f == nil {
		f = o.fold().root
		pointer = ""
	}
	w := o.author(f)
	found := o.locate(pointer, w)
	if at := cmp.Or(found.position(found.line), o.run.steps[w.step].At); at.Line > 0 || pointer == "" {
		return cmp.Or(at, stages.At(o.File(), 0))
	}
	return o.Position(pointer[:strings.LastIndex(pointer, "/")])
}

// Lines returns the lines of a file in the run's source. [Run.Err] reports a failure to read it.
func (r *Run) Lines(file string) []string { return r.source(file).lines }

// Documents returns the YAML documents of a file in the run's source. [Run.Err] reports a failure to read it.
func (r *Run) Documents(file string) []any {
	var documents []any
	for _, document := range r.source(file).documents {
		documents = append(documents, decode(document))
	}
	return documents
}

// MergePatch returns the document of the strategic merge patch that a step applied to the object, or nil.
func (o *Object) MergePatch(step int) any {
	return decode(o.mergeDocument(parseSource(o.run.steps[step].Patch.Text), step))
}

// ValueInPatch returns the value that the patch of a step gives for the object's field at the JSON pointer, or nil.
func (o *Object) ValueInPatch(step int, pointer string) any {
	return decode(o.locate(pointer, write{step: step, pointer: pointer}).node)
}

// PositionBefore returns where the value was written that stood at the JSON pointer when a step began.
func (o *Object) PositionBefore(step int, pointer string) stages.Position {
	w := o.author(o.before(step).at(pointer))
	if o.run.steps[w.step].Kind != stages.StepResource {
		return o.run.steps[w.step].At
	}
	found := o.locate(pointer, w)
	return found.position(found.line)
}
