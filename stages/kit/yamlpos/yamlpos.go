// Package yamlpos finds the line numbers of nodes in YAML files. Start at [Documents].
package yamlpos

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

var (
	// separator splits documents where kustomize does.
	separator = regexp.MustCompile(`\n---.*\n`)
	errorLine = regexp.MustCompile(`^yaml: (?:line (\d+): )?`)
	// The library counts lines from 0 in its parser's errors, and from 1 in its scanner's.
	parserProblem = regexp.MustCompile(`^did not find expected (key|node content|<|',' or|'-' indicator)`)
)

// SyntaxError is invalid YAML, with its line in the whole file.
type SyntaxError struct {
	Line    int
	Problem string
}

func (e *SyntaxError) Error() string { return fmt.Sprintf("line %d: %s", e.Line, e.Problem) }

// Documents parses each document of text, with lines counted from its start.
// On a [SyntaxError] it also returns the documents before that.
func Documents(text string) ([]*yaml.Node, error) {
	var documents []*yaml.Node
	linesBefore := 0
	for _, chunk := range separator.Split(strings.ReplaceAll(text, "\r\n", "\n"), -1) {
		var document yaml.Node
		if err := yaml.Unmarshal([]byte(chunk+"\n"), &document); err != nil {
			return documents, syntaxError(err, linesBefore)
		}
		if len(document.Content) > 0 {
			shift(document.Content[0], linesBefore)
			documents = append(documents, document.Content[0])
		}
		linesBefore += strings.Count(chunk, "\n") + 2
	}
	return documents, nil
}

func syntaxError(err error, linesBefore int) error {
	match := errorLine.FindStringSubmatch(err.Error())
	if match == nil {
		return &SyntaxError{Line: linesBefore + 1, Problem: err.Error()}
	}
	line, _ := strconv.Atoi(match[1])
	problem := err.Error()[len(match[0]):]
	if parserProblem.MatchString(problem) {
		line++
	}
	return &SyntaxError{Line: linesBefore + max(line, 1), Problem: problem}
}

func shift(node *yaml.Node, lines int) {
	node.Line += lines
	for _, child := range node.Content {
		shift(child, lines)
	}
}

// maxMerges limits the depth of merge keys, since a mapping can merge itself.
const maxMerges = 16

// Child returns the value under key in a mapping or list, and the line of its
// key or list entry. It follows aliases and merges, and returns nil if there is none.
func Child(node *yaml.Node, key string) (child *yaml.Node, line int) {
	return lookUp(node, key, maxMerges)
}

func lookUp(node *yaml.Node, key string, merges int) (*yaml.Node, int) {
	node = Resolve(node)
	if node == nil || merges == 0 {
		return nil, 0
	}
	if node.Kind == yaml.SequenceNode {
		if i, err := strconv.Atoi(key); err == nil && 0 <= i && i < len(node.Content) {
			return Resolve(node.Content[i]), node.Content[i].Line
		}
		return nil, 0
	}
	var merged []*yaml.Node
	for i := 0; i+1 < len(node.Content); i += 2 {
		name := node.Content[i]
		value := node.Content[i+1]
		switch {
		case Resolve(name).Value == key:
			return Resolve(value), name.Line
		case name.Tag == "!!merge" && value.Kind == yaml.SequenceNode:
			merged = value.Content
		case name.Tag == "!!merge":
			merged = []*yaml.Node{value}
		}
	}
	for _, source := range merged {
		if child, line := lookUp(source, key, merges-1); child != nil {
			return child, line
		}
	}
	return nil, 0
}

// Resolve returns the target of an alias, and any other node unchanged.
func Resolve(node *yaml.Node) *yaml.Node {
	if node != nil && node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

// Text returns the scalar at the end of keys, or "".
func Text(node *yaml.Node, keys ...string) string {
	for _, key := range keys {
		node, _ = Child(node, key)
	}
	if node == nil {
		return ""
	}
	return node.Value
}

// KeyLine returns the line of the first key with the given name, at any depth, or 0.
func KeyLine(nodes []*yaml.Node, name string) int {
	for _, node := range nodes {
		for i := 0; node.Kind == yaml.MappingNode && i < len(node.Content); i += 2 {
			if node.Content[i].Value == name {
				return node.Content[i].Line
			}
		}
		if line := KeyLine(node.Content, name); line > 0 {
			return line
		}
	}
	return 0
}

// BlockLine returns the first line of a literal block's text. It returns 0 for any other node, whose
// text does not keep the file's lines.
func BlockLine(node *yaml.Node) int {
	if node == nil || node.Style&yaml.LiteralStyle == 0 {
		return 0
	}
	return node.Line + 1
}

// EntryLine returns the line of the dash of a list entry whose content starts at line. The two differ
// if the dash is alone on its line, or is followed by a comment.
func EntryLine(lines []string, line int) int {
	for n := min(line, len(lines)); n >= 1; n-- {
		switch trimmed := strings.TrimSpace(lines[n-1]); {
		case strings.HasPrefix(trimmed, "-") && !strings.HasPrefix(trimmed, "---"):
			return n
		case n < line && trimmed != "" && !strings.HasPrefix(trimmed, "#"):
			return line
		}
	}
	return line
}
