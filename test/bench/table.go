package main

import (
	"fmt"
	"io"
	"text/tabwriter"
	"time"
)

// table is the results so far.
type table struct{ rows, notes []string }

// amount is a measure that knows its unit.
type amount interface {
	~int64
	fmt.Stringer
}

type seconds time.Duration

func (s seconds) String() string {
	if time.Duration(s) < 100*time.Millisecond {
		return fmt.Sprintf("%.1f ms", 1000*time.Duration(s).Seconds())
	}
	return fmt.Sprintf("%.2f s", time.Duration(s).Seconds())
}

type size int64

func (s size) String() string {
	switch {
	case s < 10<<10:
		return fmt.Sprintf("%.1f KiB", float64(s)/1024)
	case s < 10<<20:
		return fmt.Sprintf("%d KiB", s>>10)
	}
	return fmt.Sprintf("%d MiB", s>>20)
}

// compare adds a row with the ratio of other to ours. An other of 0 was not measured.
func compare[A amount](t *table, work string, ours, other A, remark string) {
	theirs := ""
	ratio := ""
	if other > 0 {
		theirs = other.String()
		ratio = fmt.Sprintf("%.1f×", float64(other)/float64(ours))
	}
	if other > 0 && other < ours {
		ratio = fmt.Sprintf("1/%.1f", float64(ours)/float64(other))
	}
	t.rows = append(t.rows, fmt.Sprintf("%s\t%s\t%s\t%s\t%s", work, ours, theirs, ratio, remark))
}

// note adds a measure that has nothing to be compared with.
func (t *table) note(what, result string) { t.notes = append(t.notes, what+": "+result) }

func (t *table) print(out io.Writer) {
	columns := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(columns, "WORK\tSLUICE\tAGAINST\tRATIO\t")
	for _, row := range t.rows {
		fmt.Fprintln(columns, row)
	}
	_ = columns.Flush() // there is nowhere else to say it
	for _, note := range t.notes {
		fmt.Fprintln(out, note)
	}
}
