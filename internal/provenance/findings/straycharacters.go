package findings

import (
	"regexp"
	"strings"
)

// explainStrayCharacters looks for what comes with text that was pasted from a page or a chat, or merged.
func explainStrayCharacters(finding *Finding, lines []string) {
	for i, line := range lines {
		indentation := line[:len(line)-len(strings.TrimLeft(line, " \t\u00a0-"))]
		isNear := i+1 >= finding.Position.Line-1 && i <= finding.Position.Line
		switch {
		case strings.HasPrefix(line, "```"):
			finding.Detail = "the line is a Markdown fence, which is not YAML"
			finding.Fix = "remove the fences"
		case strings.HasPrefix(line, "<<<<<<< "):
			finding.Detail = "the line starts a conflict that a Git merge has left"
			finding.Fix = "resolve the conflict, and remove its markers"
		case strings.Contains(indentation, "\u00a0") || strings.Contains(line, ":\u00a0"):
			finding.Detail = "the line has a no-break space, which YAML does not take for a space"
			finding.Fix = "type an ordinary space in its place"
		case strings.Contains(indentation, "\t") && isNear:
			finding.Detail = "the line is indented with a tab, and YAML allows only spaces"
			finding.Fix = "indent it with spaces"
		default:
			continue
		}
		finding.Position.Line = i + 1
		return
	}
}

var leadingAsterisk = regexp.MustCompile(`^[^#"']*[:-] +\*([\w-]*)`)

// explainAsterisk looks for a value, such as *.example.com, that YAML takes for an alias with no anchor.
func explainAsterisk(finding *Finding, lines []string, message string) {
	if !strings.Contains(message, "anchor") && !strings.Contains(message, "alphabetic or numeric") {
		return
	}
	text := strings.Join(lines, "\n")
	looked := 0
	for i := max(finding.Position.Line-1, 0); i < len(lines) && looked < maxCostly; i++ {
		alias := leadingAsterisk.FindStringSubmatch(lines[i])
		if alias == nil {
			continue
		}
		looked++
		if alias[1] == "" || !strings.Contains(text, "&"+alias[1]) {
			finding.Position.Line = i + 1
			finding.Detail = "a value starts with *, so YAML takes it for an alias, and the file has no such anchor"
			finding.Fix = "put the value in quotes, or correct the alias"
			return
		}
	}
}
