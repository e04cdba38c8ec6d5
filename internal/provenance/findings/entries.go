package findings

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/internal/provenance/internal/show"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
	"github.com/sluice-gitops/sluice/stages/kit/yamlpos"
)

// entryOf decodes the entry of a list that asked for a step, such as images[0], from its kustomization or from the run's spec.
func entryOf[Entry any](run *provenance.Run, step *stages.Step) (entry Entry, found bool) {
	field, isInSpec := strings.CutPrefix(step.Field, "spec.")
	pointer := pointerOfField(field)
	var document any
	switch {
	case !strings.HasSuffix(field, "]"):
		return entry, false
	case isInSpec && run.IsRelease():
		document, _ = jsondoc.Document([]byte(show.JSON(run.Spec.Release.Spec)))
	case isInSpec:
		document, _ = jsondoc.Document([]byte(show.JSON(run.Spec.Kustomization)))
	default:
		if node := entryNode(run, step); node == nil || node.Decode(&document) != nil {
			return entry, false
		}
		pointer = ""
	}
	value, found := jsondoc.ValueAt(document, pointer)
	return entry, found && json.Unmarshal([]byte(show.JSON(value)), &entry) == nil
}

// entryNode returns the entry of a kustomization that asked for a step, or nil.
func entryNode(run *provenance.Run, step *stages.Step) *yaml.Node {
	if strings.HasPrefix(step.Field, "spec.") || len(run.Nodes(step.At.Path())) == 0 {
		return nil
	}
	return nodeAt(run.Nodes(step.At.Path())[0], pointerOfField(step.Field))
}

func pointerOfField(field string) string {
	return "/" + strings.NewReplacer("[", "/", "]", "", ".", "/").Replace(field)
}

// objectsSeenBy returns the objects that were in reach of a step.
func objectsSeenBy(run *provenance.Run, index int) (seen []*provenance.Object) {
	for _, o := range run.AllObjects() {
		by, isDeleted := o.DeletedBy()
		wasDeleted := isDeleted && by < index
		if o.ID() >= run.Step(index).Sees && o.CreatedBy() < index && !wasDeleted {
			seen = append(seen, o)
		}
	}
	return seen
}

// nodeAt returns the node at a JSON pointer, or nil.
func nodeAt(node *yaml.Node, pointer string) *yaml.Node {
	for _, key := range jsondoc.SplitPointer(pointer) {
		node, _ = yamlpos.Child(node, key)
	}
	return node
}

// placedText is a string with its JSON pointer.
type placedText struct{ pointer, text string }

// textsIn returns the strings within a value that are wanted, by pointer.
func textsIn(value any, isWanted func(key, text string) bool) (texts []placedText) {
	var path []string
	var visit func(key string, value any)
	visit = func(key string, value any) {
		path = append(path, key)
		switch value := value.(type) {
		case string:
			if isWanted(key, value) {
				texts = append(texts, placedText{pointerTo(path[1:]), value})
			}
		case map[string]any:
			for key, inner := range value {
				visit(key, inner)
			}
		case []any:
			for i, inner := range value {
				visit(strconv.Itoa(i), inner)
			}
		}
		path = path[:len(path)-1]
	}
	visit("", value)
	slices.SortFunc(texts, func(a, b placedText) int { return strings.Compare(a.pointer, b.pointer) })
	return texts
}

func pointerTo(path []string) (pointer string) {
	for _, key := range path {
		pointer = jsondoc.JoinPointer(pointer, key)
	}
	return pointer
}

// textAt returns the string at a JSON pointer of a rendered object, or "".
func textAt(o *provenance.Object, pointer string) string {
	value, _ := jsondoc.ValueAt(o.Final.Object, pointer)
	text, _ := value.(string)
	return text
}

// entriesAt returns the JSON pointer to each entry of a list in a rendered object.
func entriesAt(o *provenance.Object, pointer string) (entries []string) {
	value, _ := jsondoc.ValueAt(o.Final.Object, pointer)
	list, _ := value.([]any)
	for i := range list {
		entries = append(entries, pointer+"/"+strconv.Itoa(i))
	}
	return entries
}

func isTrueAt(o *provenance.Object, pointer string) bool {
	value, _ := jsondoc.ValueAt(o.Final.Object, pointer)
	return value == true
}

func hasVariable(text string) bool { return strings.Contains(text, "${") }
