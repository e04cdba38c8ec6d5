package output

import (
	"cmp"
	"strconv"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/internal/history/audit"
	"github.com/sluice-gitops/sluice/stages/kit/phrase"
)

// Verified is the output of sluice verify.
type Verified struct {
	audit.Report
	Bundle *VerifiedBundle `json:"bundle,omitempty"`
}

// VerifiedBundle describes the bundle that was verified.
type VerifiedBundle struct {
	BundleSummary
	// Pinned reports that the signer is the one that --signer names.
	Pinned bool `json:"pinned"`
}

// Verification prints the result of sluice verify.
func (c *Console) Verification(outcome Verified, format Format) error {
	if format == JSON {
		return c.Stdout.JSON(outcome)
	}
	if outcome.Bundle != nil {
		if err := c.Stdout.bundleRuns(outcome.Bundle.Runs); err != nil {
			return err
		}
	}
	rows := [][]string{{"CHAIN", "RUNS", "EVENTS", "VOUCHED", "LASTING HEAD"}}
	var events, loose, withoutHead int
	for _, chain := range outcome.Chains {
		rows = append(rows, []string{chain.Object.String(), strconv.Itoa(chain.Runs), strconv.Itoa(chain.Events), strconv.Itoa(chain.Vouched), cmp.Or(chain.LastingHead, "-")})
		events += chain.Events
		loose += chain.Loose
		if chain.Vouched == 0 {
			withoutHead++
		}
	}
	if err := writeColumns(c.Stdout.out, append(rows, nil)); err != nil {
		return err
	}
	for _, problem := range outcome.Problems {
		c.Stdout.auditProblem(problem)
	}
	verdict := green("No problem")
	if len(outcome.Problems) > 0 {
		verdict = red(phrase.Count(len(outcome.Problems), "problem", "problems"))
	}
	c.Stdout.line(verdict, plain(" in %s and %s.", phrase.Count(events, "event", "events"), phrase.Count(outcome.Payloads, "payload", "payloads")))
	switch {
	case outcome.Bundle != nil && outcome.Bundle.Pinned:
		c.Stdout.line(plain("It was signed on %s by the key that you gave, %s.", clockTime(outcome.Bundle.Created), outcome.Bundle.Signer))
	case outcome.Bundle == nil && withoutHead > 0:
		c.Stderr.line(cyan("note"), plain(": no saved head was given for %s, so a change to the last events would go unnoticed; --head takes one, and --cluster has those of Kustomizations and HelmReleases", phrase.Count(withoutHead, "chain", "chains")))
	}
	if loose > 0 {
		c.Stderr.line(cyan("note"), plain(": no saved head can cover %s of quiet runs, because the runs after them were dropped", phrase.Count(loose, "event", "events")))
	}
	return c.Stdout.err
}

func (p *Printer) auditProblem(problem audit.Problem) {
	p.line(red(string(problem.Kind)), plain(": %s", problem.Message))
	if problem.Object != (bus.Key{}) {
		p.labelled("of", problem.Object.String())
	}
	p.labelled("run", problem.Run)
}
