// Package output prints the results of commands, as text for a terminal or as JSON, SARIF and Markdown.
//
// Start at [Console], which holds a [Printer] for each of stdout and stderr. Each other file is the view
// of one kind of result. Text from a repository or a cluster is escaped with [Printable] before it is printed.
package output

import (
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"os"
	"strconv"
	"strings"

	"github.com/fatih/color"
	"github.com/mitchellh/go-wordwrap"
	"golang.org/x/term"
)

// labelWidth is the width of the column of labels, such as "why" and "fix". Prose wraps at maxWidth at most.
const (
	labelWidth = 11
	maxWidth   = 100
)

// Console is a command's two outputs: Stdout for results, and Stderr for messages.
type Console struct{ Stdout, Stderr *Printer }

// NewConsole returns a console that writes to stdout and stderr.
func NewConsole(stdout, stderr io.Writer) *Console {
	return &Console{Stdout: newPrinter(stdout), Stderr: newPrinter(stderr)}
}

// Buffer keeps all further output in memory, until flush writes it and returns any error of stdout.
func (c *Console) Buffer() (flush func() error) {
	stdout := c.Stdout.out
	stderr := c.Stderr.out
	var results, messages bytes.Buffer
	c.Stdout.out = &results
	c.Stderr.out = &messages
	c.Stderr.terminal = false // progress would only be seen after the work
	return func() error {
		_, err := results.WriteTo(stdout)
		_, _ = messages.WriteTo(stderr)
		return err
	}
}

// Printer writes lines for people, in colour on a terminal.
type Printer struct {
	out      io.Writer
	terminal bool
	coloured bool
	// width is where prose is wrapped. It is 0 in a pipe, where whole lines are easier to search.
	width int
	// err is the first failure to write.
	err error
}

func newPrinter(out io.Writer) *Printer {
	file, isFile := out.(*os.File)
	terminal := isFile && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb"
	width, _ := strconv.Atoi(os.Getenv("COLUMNS"))
	if terminal {
		width, _, _ = term.GetSize(int(file.Fd()))
	}
	return &Printer{out: out, terminal: terminal, coloured: terminal && os.Getenv("NO_COLOR") == "", width: width}
}

func (p *Printer) line(spans ...span) {
	var line strings.Builder
	for _, s := range spans {
		text := Printable(s.text)
		if p.coloured && s.style != color.Reset {
			paint := color.New(s.style)
			paint.EnableColor()
			text = paint.Sprint(text)
		}
		line.WriteString(text)
	}
	p.write(strings.TrimRight(line.String(), " ") + "\n")
}

func (p *Printer) write(text string) {
	_, err := io.WriteString(p.out, text)
	p.err = cmp.Or(p.err, err)
}

// Err returns the first error of writing a line.
func (p *Printer) Err() error { return p.err }

// Linef prints one unstyled line.
func (p *Printer) Linef(format string, args ...any) { p.line(plain(format, args...)) }

// Hint prints one faint line.
func (p *Printer) Hint(text string) { p.line(faint(text)) }

// Note prints a note and its cause.
func (p *Printer) Note(title, why string) {
	p.line(cyan("note"), bold(": "+title))
	p.labelled("why", why)
}

// Warning prints a warning and its fix.
func (p *Printer) Warning(title, fix string) {
	p.line(yellow("warning"), bold(": "+title))
	p.labelled("fix", fix)
}

// Problem prints an error that does not end the command.
func (p *Printer) Problem(err error) { p.line(red("error"), plain(": %s", err)) }

// ClearScreen clears a terminal, and does nothing in a pipe.
func (p *Printer) ClearScreen() {
	if p.terminal {
		p.write("\x1b[H\x1b[2J")
	}
}

// JSON prints value as indented JSON.
func (p *Printer) JSON(value any) error {
	encoder := json.NewEncoder(p.out)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}

// labelled prints wrapped text beside a label. It prints nothing if text is empty.
func (p *Printer) labelled(label, text string) {
	if text == "" {
		return
	}
	if p.width > 2*labelWidth {
		text = wordwrap.WrapString(text, uint(min(p.width, maxWidth)-labelWidth))
	}
	for line := range strings.SplitSeq(text, "\n") {
		p.line(faint("  "+label).padded(labelWidth), plain("%s", line))
		label = ""
	}
}

// Format is a value of --output.
type Format string

// The formats. Each command offers some of them.
const (
	Text     Format = "text"
	JSON     Format = "json"
	YAML     Format = "yaml"
	Markdown Format = "markdown"
	SARIF    Format = "sarif"
	GitHub   Format = "github"
	GitLab   Format = "gitlab"
)
