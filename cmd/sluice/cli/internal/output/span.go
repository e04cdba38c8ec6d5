package output

import (
	"fmt"

	"github.com/fatih/color"
)

// span is text in one style. [Printer.line] escapes it, so it cannot control the terminal.
type span struct {
	text  string
	style color.Attribute
}

func plain(format string, args ...any) span { return span{text: fmt.Sprintf(format, args...)} }

func bold(text string) span { return span{text, color.Bold} }

func faint(text string) span { return span{text, color.Faint} }

func red(text string) span { return span{text, color.FgRed} }

func green(text string) span { return span{text, color.FgGreen} }

func yellow(text string) span { return span{text, color.FgYellow} }

func cyan(text string) span { return span{text, color.FgCyan} }

// padded fills the span with spaces up to width.
func (s span) padded(width int) span {
	s.text = fmt.Sprintf("%-*s", width, s.text)
	return s
}
