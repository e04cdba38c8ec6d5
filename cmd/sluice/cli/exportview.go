package cli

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

// bundleSummary is a bundle's manifest without its digests.
type bundleSummary struct {
	Created time.Time `json:"created"`
	// Signer is the fingerprint of the public key.
	Signer     string       `json:"signer"`
	Recipients []string     `json:"recipients,omitempty"`
	Runs       []bundle.Run `json:"runs"`
}

func summarizeBundle(manifest bundle.Manifest) bundleSummary {
	return bundleSummary{Created: manifest.Created, Signer: bundle.Fingerprint(manifest.Signer), Recipients: manifest.Recipients, Runs: manifest.Runs}
}

// exported is the output of sluice export.
type exported struct {
	File    string `json:"file"`
	KeyFile string `json:"keyFile,omitempty"`
	bundleSummary
	Reveals []string `json:"reveals"`
}

func (c *console) exported(written exported, format string) error {
	written.Reveals = []string{revealedByEvents, revealedByRuns}
	if len(written.Recipients) > 0 {
		written.Reveals = append(written.Reveals, revealedByKey)
	}
	if format == "json" {
		return c.stdout.json(written)
	}
	if err := c.stdout.bundleRuns(written.Runs); err != nil {
		return err
	}
	c.stdout.line(green("wrote"), bold(" "+written.File), plain(" with %s", phrase.Count(len(written.Runs), "run", "runs")))
	c.stdout.labelled("signer", written.Signer)
	c.stdout.labelled("reveals", strings.Join(written.Reveals, "\n"))
	switch {
	case written.KeyFile != "":
		c.stdout.labelled("key", written.KeyFile+" opens the sealed runs. It is as secret as they are: do not send it with the bundle")
	case len(written.Recipients) > 0:
		c.stdout.labelled("key", "the sealed runs open for "+strings.Join(written.Recipients, ", "))
	default:
		c.stdout.labelled("key", "no run needs one")
	}
	return c.stdout.err
}

func (p *printer) bundleRuns(runs []bundle.Run) error {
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
