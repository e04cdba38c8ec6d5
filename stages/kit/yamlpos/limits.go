package yamlpos

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// The limits of a user's YAML.
const (
	// MaxItems bounds the [Items] of one document. A parser needs up to 500 bytes for each.
	MaxItems = 500_000
	// MaxAliasNodes and MaxAliasText bound what aliases may add to one file.
	MaxAliasNodes = 500_000
	MaxAliasText  = 32 << 20
	// MaxDepth bounds how deep maps and lists go. kyaml's time grows faster than the square of the depth.
	MaxDepth = 500
)

// LimitError says which limit a text has passed. It quotes nothing of the text.
type LimitError string

func (e LimitError) Error() string { return string(e) }

// ErrItems is the error for text over [MaxItems].
var ErrItems = LimitError(fmt.Sprintf("a YAML document may have %d lines, commas and opening brackets at most", MaxItems))

var mayHaveAnchor = regexp.MustCompile(`(^|[\s\[{,:?\x{85}\x{2028}\x{2029}\x{feff}])&[\w-]`)

// Check returns a [LimitError] for UTF-8 text that no parser may be given. It ignores errors of syntax, and
// parses only text that may have aliases or be deep.
func Check(text string) error {
	if err := checkItems(text); err != nil {
		return err
	}
	hasAliases := strings.Contains(text, "*") && strings.Contains(text, "&") && mayHaveAnchor.MatchString(text)
	if !hasAliases && !mayBeDeep(text) {
		return nil
	}
	// Libraries expand aliases without a bound, and kyaml overflows the stack on a cycle.
	documents, _ := Documents(text)
	if err := checkExpansion(documents); err != nil {
		return err
	}
	if slices.ContainsFunc(documents, func(document *yaml.Node) bool { return isDeeperThan(document, MaxDepth) }) {
		return LimitError(fmt.Sprintf("an object may nest %d deep at most", MaxDepth))
	}
	return nil
}

// Items counts the lines, commas and opening brackets of text. Nearly every entry of a map or a list takes one of those.
func Items(text string) (items int) {
	for _, mark := range []string{"\n", "\r", "\u0085", "\u2028", "\u2029", ",", "[", "{", "- -"} {
		items += strings.Count(text, mark)
	}
	return items - strings.Count(text, "\r\n")
}

func checkItems(text string) error {
	if len(text) <= MaxItems {
		return nil
	}
	items := 0
	for part := range strings.SplitSeq(text, "\n---") {
		if startsDocument := strings.IndexAny(part, " \t\r\n") == 0; startsDocument {
			items = 0
		}
		items += Items(part) + 1
		if items > MaxItems {
			return ErrItems
		}
	}
	return nil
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

func checkExpansion(documents []*yaml.Node) error {
	const problem = "its aliases refer to themselves or expand too far"
	nodes := 0
	text := 0
	var visit func(node *yaml.Node, aliases int) bool
	visit = func(node *yaml.Node, aliases int) bool {
		if aliases > 0 {
			nodes++
			text += len(node.Value)
		}
		if nodes > MaxAliasNodes || text > MaxAliasText || aliases > maxMerges*maxMerges {
			return false
		}
		if node.Kind == yaml.AliasNode {
			return visit(node.Alias, aliases+1)
		}
		for _, child := range node.Content {
			if !visit(child, aliases) {
				return false
			}
		}
		return true
	}
	for _, document := range documents {
		switch {
		case visit(document, 0):
		case text > MaxAliasText:
			return LimitError(fmt.Sprintf("%s (the limit is %d MiB of text)", problem, MaxAliasText>>20))
		default:
			return LimitError(fmt.Sprintf("%s (the limit is %d nodes)", problem, MaxAliasNodes))
		}
	}
	return nil
}
