package output

import (
	"fmt"
	"time"
)

// progressDelay is how long work must take before its progress is shown.
const progressDelay = 300 * time.Millisecond

// Progress is a counter on the terminal, for work that takes long.
type Progress struct {
	printer *Printer
	label   string
	began   time.Time
	shown   bool
}

// Progress starts a counter on stderr.
func (c *Console) Progress(label string) *Progress {
	return &Progress{printer: c.Stderr, label: label, began: time.Now()}
}

// Show updates the counter.
func (p *Progress) Show(done, known int) {
	if p.printer.terminal && time.Since(p.began) > progressDelay {
		p.printer.write(fmt.Sprintf("\r%s %d/%d\x1b[K", p.label, done, known))
		p.shown = true
	}
}

// Clear removes the counter.
func (p *Progress) Clear() {
	if p.shown {
		p.printer.write("\r\x1b[K")
	}
}
