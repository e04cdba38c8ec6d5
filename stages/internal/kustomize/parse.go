package kustomize

import (
	"errors"
	"strings"

	"sigs.k8s.io/kustomize/api/resource"
	"sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/sluice-gitops/sluice/stages/kit/yamlpos"
)

// largeFile is the size from which a file's first document is tried alone, so that a stray file of data is refused cheaply.
const largeFile = 1 << 20

// parse reads the objects in text, with no position in its errors.
func (r *Render) parse(text string) (resources []*resource.Resource, err error) {
	if err := yamlpos.Check(text); err != nil {
		return nil, err
	}
	err = catchPanic(func() (err error) {
		resources, err = r.factory.RF().SliceFromBytes([]byte(text))
		return err
	})
	return resources, err
}

// parseFile reads the objects in a file's text.
func (r *Render) parseFile(file, text string) ([]*resource.Resource, error) {
	if first, _, hasMore := strings.Cut(text, "\n---\n"); hasMore && len(text) > largeFile {
		if _, err := r.parseFile(file, first+"\n"); err != nil {
			return nil, err
		}
	}
	resources, err := r.parse(text)
	if err != nil {
		line, problem := diagnose(text, err)
		return nil, fileError(file, line, "%s", problem)
	}
	return resources, nil
}

// diagnose returns where and why text is not a list of objects. Kustomize's own error has no line, or
// counts lines from the start of the document.
func diagnose(text string, cause error) (line int, problem string) {
	if limit, passed := errors.AsType[yamlpos.LimitError](cause); passed {
		return 0, limit.Error()
	}
	documents, err := yamlpos.Documents(text)
	if syntax, ok := errors.AsType[*yamlpos.SyntaxError](err); ok {
		return syntax.Line, "invalid YAML: " + syntax.Problem
	}
	for _, document := range documents {
		kind := yamlpos.Text(document, "kind")
		isEmptyMap := document.Kind == yaml.MappingNode && len(document.Content) == 0
		switch {
		case document.Tag == yaml.NodeTagNull || isEmptyMap:
		case kind == "":
			return document.Line, "not a Kubernetes object: it has no kind"
		case !strings.HasSuffix(kind, "List") && yamlpos.Text(document, "metadata", "name") == "":
			return document.Line, "this " + kind + " has no metadata.name"
		}
		if line := emptyEntry(document); line > 0 {
			return line, "a list has an empty entry"
		}
	}
	return 0, errorSummary(cause)
}

func emptyEntry(node *yaml.Node) (line int) {
	for _, child := range node.Content {
		if node.Kind == yaml.SequenceNode && child.Tag == yaml.NodeTagNull {
			return child.Line
		}
		if line := emptyEntry(child); line > 0 {
			return line
		}
	}
	return 0
}
