package kustomize

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/resource"
	"sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/sluice-gitops/sluice/stages/kit/yamlpos"
)

// MaxAliasNodes bounds what YAML aliases may add to one file.
const MaxAliasNodes = 500_000

// MaxDepth bounds how deep the maps and lists of an object go. kyaml's time grows faster than the square of the depth.
const MaxDepth = 500

var mayHaveAnchor = regexp.MustCompile(`(^|[\s\[{,:?])&[\w-]`)

// parse reads the objects in text, with no position in its errors.
func (r *Render) parse(text string) (resources []*resource.Resource, err error) {
	// kyaml expands aliases without a bound, and overflows the stack on a cycle.
	if strings.Contains(text, "*") && mayHaveAnchor.MatchString(text) {
		documents, _ := yamlpos.Documents(text)
		if err := yamlpos.CheckExpansion(documents, MaxAliasNodes); err != nil {
			return nil, err
		}
	}
	if mayBeDeep(text) {
		documents, _ := yamlpos.Documents(text)
		if slices.ContainsFunc(documents, func(document *yaml.Node) bool { return isDeeperThan(document, MaxDepth) }) {
			return nil, fmt.Errorf("an object may nest %d deep at most", MaxDepth)
		}
	}
	err = catchPanic(func() (err error) {
		resources, err = r.factory.RF().SliceFromBytes([]byte(text))
		return err
	})
	return resources, err
}

// mayBeDeep spares nearly all files a second parse. It adds a line's indentation to the brackets that are open.
func mayBeDeep(text string) bool {
	open := 0
	for line := range strings.Lines(text) {
		indentation := len(line) - len(strings.TrimLeft(line, " -?"))
		opened := strings.Count(line, "{") + strings.Count(line, "[")
		if indentation+open+opened > MaxDepth/2 {
			return true
		}
		open = max(0, open+opened-strings.Count(line, "}")-strings.Count(line, "]"))
	}
	return false
}

func isDeeperThan(node *yaml.Node, depth int) bool {
	return depth < 0 || slices.ContainsFunc(node.Content, func(child *yaml.Node) bool { return isDeeperThan(child, depth-1) })
}

// parseFile reads the objects in a file's text.
func (r *Render) parseFile(file, text string) ([]*resource.Resource, error) {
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
	documents, err := yamlpos.Documents(text)
	if syntax, ok := errors.AsType[*yamlpos.SyntaxError](err); ok {
		return syntax.Line, "invalid YAML: " + syntax.Problem
	}
	if errors.Is(cause, yamlpos.ErrExpansion) {
		return 0, cause.Error()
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
