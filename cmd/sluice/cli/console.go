package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/fatih/color"
	"github.com/spf13/cobra"
	"golang.org/x/term"
)

// console is a command's two outputs: results, and all else.
type console struct{ stdout, stderr *printer }

func newConsole(command *cobra.Command) *console {
	return &console{stdout: newPrinter(command.OutOrStdout()), stderr: newPrinter(command.ErrOrStderr())}
}

// printer writes lines for people, in colour on a terminal.
type printer struct {
	out      io.Writer
	terminal bool
	coloured bool
	// width is where prose is wrapped. It is 0 in a pipe, where whole lines are easier to search.
	width int
	// err is the first failure to write.
	err error
}

func newPrinter(out io.Writer) *printer {
	file, isFile := out.(*os.File)
	terminal := isFile && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb"
	width, _ := strconv.Atoi(os.Getenv("COLUMNS"))
	if terminal {
		width, _, _ = term.GetSize(int(file.Fd()))
	}
	return &printer{out: out, terminal: terminal, coloured: terminal && os.Getenv("NO_COLOR") == "", width: width}
}

// span is text in one style. All text goes through one, so none can steer the terminal.
type span struct {
	text  string
	style color.Attribute
}

func plain(format string, args ...any) span { return span{text: fmt.Sprintf(format, args...)} }

func bold(text string) span   { return span{text, color.Bold} }
func faint(text string) span  { return span{text, color.Faint} }
func red(text string) span    { return span{text, color.FgRed} }
func green(text string) span  { return span{text, color.FgGreen} }
func yellow(text string) span { return span{text, color.FgYellow} }
func cyan(text string) span   { return span{text, color.FgCyan} }

// padded fills the span with spaces up to width.
func (s span) padded(width int) span {
	s.text = fmt.Sprintf("%-*s", width, s.text)
	return s
}

func (p *printer) line(spans ...span) {
	var line strings.Builder
	for _, s := range spans {
		text := printable(s.text)
		if p.coloured && s.style != color.Reset {
			paint := color.New(s.style)
			paint.EnableColor()
			text = paint.Sprint(text)
		}
		line.WriteString(text)
	}
	p.write(strings.TrimRight(line.String(), " ") + "\n")
}

func (p *printer) write(text string) {
	if _, err := io.WriteString(p.out, text); p.err == nil {
		p.err = err
	}
}

func (p *printer) json(value any) error {
	encoder := json.NewEncoder(p.out)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}

// progressDelay keeps quick work quiet.
const progressDelay = 300 * time.Millisecond

// progress is a line on the terminal that counts long work.
type progress struct {
	*printer
	label string
	began time.Time
	shown bool
}

func (c *console) progress(label string) *progress {
	return &progress{printer: c.stderr, label: label, began: time.Now()}
}

func (p *progress) show(done, known int) {
	if p.terminal && time.Since(p.began) > progressDelay {
		p.write(fmt.Sprintf("\r%s %d/%d\x1b[K", p.label, done, known))
		p.shown = true
	}
}

func (p *progress) clear() {
	if p.shown {
		p.write("\r\x1b[K")
	}
}

// choice is a flag with a few values. The first is the default.
type choice struct {
	value   string
	allowed []string
}

func outputFlag(command *cobra.Command, allowed ...string) *choice {
	c := &choice{value: allowed[0], allowed: allowed}
	command.Flags().VarP(c, "output", "o", "one of "+strings.Join(allowed, ", "))
	_ = command.RegisterFlagCompletionFunc("output", cobra.FixedCompletions(allowed, cobra.ShellCompDirectiveNoFileComp)) // the flag is there, and new
	return c
}

func (c *choice) Set(value string) error {
	if !slices.Contains(c.allowed, value) {
		return fmt.Errorf("want one of %s", strings.Join(c.allowed, ", "))
	}
	c.value = value
	return nil
}

func (c *choice) String() string { return c.value }

func (c *choice) Type() string { return "format" }
