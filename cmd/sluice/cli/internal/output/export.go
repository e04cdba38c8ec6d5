package output

import (
	"strings"
	"time"

	"github.com/sluice-gitops/sluice/internal/history/bundle"
	"github.com/sluice-gitops/sluice/stages/kit/phrase"
)

// What a bundle reveals. docs/guides/audit.md has more.
const (
	revealedByEvents = "to anyone: each event's object, revision, times, host name and message, also of the runs between the chosen ones"
	revealedByRuns   = "to anyone, of each run that is not sealed: its spec, variables and objects, the files that it read, and the names and sizes of all files in its source"
	revealedByKey    = "with the key, of each sealed run: the same, with Secrets' data, secret variables, and the data keys of the SOPS documents that it opened"
)

// BundleSummary is a bundle's manifest without its digests.
type BundleSummary struct {
	Created time.Time `json:"created"`
	// Signer is the fingerprint of the public key.
	Signer     string       `json:"signer"`
	Recipients []string     `json:"recipients,omitempty"`
	Runs       []bundle.Run `json:"runs"`
}

// SummarizeBundle returns the summary of a bundle's manifest.
func SummarizeBundle(manifest bundle.Manifest) BundleSummary {
	return BundleSummary{Created: manifest.Created, Signer: bundle.Fingerprint(manifest.Signer), Recipients: manifest.Recipients, Runs: manifest.Runs}
}

// Exported is the output of sluice export.
type Exported struct {
	File    string `json:"file"`
	KeyFile string `json:"keyFile,omitempty"`
	BundleSummary
	Reveals []string `json:"reveals"`
}

// Export prints what a new bundle holds, and to whom it reveals what.
func (c *Console) Export(written Exported, format Format) error {
	written.Reveals = []string{revealedByEvents, revealedByRuns}
	if len(written.Recipients) > 0 {
		written.Reveals = append(written.Reveals, revealedByKey)
	}
	if format == JSON {
		return c.Stdout.JSON(written)
	}
	if err := c.Stdout.bundleRuns(written.Runs); err != nil {
		return err
	}
	c.Stdout.line(green("wrote"), bold(" "+written.File), plain(" with %s", phrase.Count(len(written.Runs), "run", "runs")))
	c.Stdout.labelled("signer", written.Signer)
	c.Stdout.labelled("reveals", strings.Join(written.Reveals, "\n"))
	switch {
	case written.KeyFile != "":
		c.Stdout.labelled("key", written.KeyFile+" opens the sealed runs. It is as secret as they are: do not send it with the bundle")
	case len(written.Recipients) > 0:
		c.Stdout.labelled("key", "the sealed runs open for "+strings.Join(written.Recipients, ", "))
	default:
		c.Stdout.labelled("key", "no run needs one")
	}
	return c.Stdout.err
}

func (p *Printer) bundleRuns(runs []bundle.Run) error {
	rows := [][]string{{"RUN", "OBJECT", "NEEDS THE KEY"}}
	for _, run := range runs {
		needs := "no"
		if run.Sealed != "" {
			needs = "yes: " + run.Sealed
		}
		rows = append(rows, []string{run.ID, run.Object.String(), needs})
	}
	return writeColumns(p.out, append(rows, nil))
}
