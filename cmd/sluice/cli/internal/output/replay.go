package output

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/sluice-gitops/sluice/internal/history/replay"
	"github.com/sluice-gitops/sluice/internal/provenance/diff"
	"github.com/sluice-gitops/sluice/internal/provenance/findings"
	"github.com/sluice-gitops/sluice/internal/review"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
	"github.com/sluice-gitops/sluice/stages/kit/phrase"
)

// Replays is the output of sluice replay.
type Replays struct {
	Runs []replay.Result `json:"runs"`
	// Renders is the number of renders. Runs with equal records share one.
	Renders int `json:"renders"`
}

// Failed reports whether any run differs from its record, or could not be read.
func (r Replays) Failed() bool { return slices.ContainsFunc(r.Runs, replayFailed) }

func replayFailed(result replay.Result) bool {
	return result.Verdict == replay.Differs || result.Verdict == replay.Unreadable
}

// Replays prints the result of sluice replay. With brief, the text has only the failed runs and a summary.
func (c *Console) Replays(all Replays, format Format, brief bool) error {
	if format == JSON {
		return c.Stdout.JSON(all)
	}
	counts := map[replay.Verdict]int{}
	for _, result := range all.Runs {
		counts[result.Verdict]++
		if !brief || replayFailed(result) {
			c.Stdout.replayed(result)
		}
	}
	if brief {
		c.Stdout.Linef("%s: %d same, %d different, %d unreadable, %d with nothing to render. It took %s.",
			phrase.Count(len(all.Runs), "run", "runs"), counts[replay.Same], counts[replay.Differs], counts[replay.Unreadable], counts[replay.Nothing],
			phrase.Count(all.Renders, "render", "renders"))
	}
	return c.Stdout.err
}

func (p *Printer) replayed(result replay.Result) {
	verdict := map[replay.Verdict]span{
		replay.Same: green("same"), replay.Differs: red("differs"), replay.Unreadable: red("unreadable"), replay.Nothing: cyan("nothing to render"),
	}[result.Verdict]
	p.line(verdict, bold(": run "+result.Run+" of "+result.Object.String()), faint(" "+result.Revision))
	p.labelled("why", result.Why)
	if len(result.Stages) == 0 {
		return
	}
	if result.Reuses != "" {
		p.labelled("reuses", "the render of run "+result.Reuses)
	}
	var same []string
	for _, stage := range result.Stages {
		if result.Difference == nil || result.Difference.Stage != stage.Name {
			same = append(same, stage.Name)
		}
	}
	p.labelled("same", strings.Join(same, ", "))
	if last := result.Stages[len(result.Stages)-1]; result.Difference != nil {
		p.replayDifference(*result.Difference)
	} else if last.Error != "" {
		p.labelled("fails", "in "+last.Name+", as it did: "+last.Error)
	}
	if len(result.Volatile) > 0 {
		p.labelled("random", "the chart calls "+strings.Join(result.Volatile, ", ")+", whose results were recorded once and are taken from the record")
	}
	if result.Lookups > 0 {
		p.labelled("lookups", phrase.Count(result.Lookups, "answer", "answers")+" of the cluster, taken from the record")
	}
	p.labelled("not run", strings.Join(result.Recorded, ", "))
	p.labelled("then", versions(result.Then))
	p.labelled("now", versions(result.Now))
}

func (p *Printer) replayDifference(difference replay.Difference) {
	p.labelled("stage", difference.Stage)
	switch change := difference.Change; {
	case difference.Errors != nil:
		p.labelled("was", cmp.Or(difference.Errors.Then, "no error"))
		p.labelled("is", cmp.Or(difference.Errors.Now, "no error"))
	case change == nil:
		p.labelled("field", strings.TrimSpace("the payload "+difference.Payload+" "+difference.Within)+"; the objects are equal")
	case change.Field == "" && change.Op == jsondoc.Add:
		p.labelled("object", change.Object+" is new")
	case change.Field == "":
		p.labelled("object", change.Object+" is no longer rendered")
	case change.Op == jsondoc.Move:
		p.labelled("field", change.Object+" "+jsondoc.FieldName(change.Field)+" has moved in its list")
	default:
		p.labelled("field", change.Object+" "+jsondoc.FieldName(change.Field))
		p.labelled("was", valueOrAbsent(change.From, change.Op == jsondoc.Add))
		p.labelled("is", valueOrAbsent(change.To, change.Op == jsondoc.Remove))
	}
}

func versions(of replay.Versions) string {
	return fmt.Sprintf("sluice %s, kustomize %s", cmp.Or(of.Sluice, "unknown"), cmp.Or(of.Kustomize, "unknown"))
}

// Trial prints the result of sluice replay --with.
func (c *Console) Trial(trial replay.Trial, format Format) error {
	if format == JSON {
		return c.Stdout.JSON(trial)
	}
	return cmp.Or(c.trialText(trial), c.Stdout.err)
}

func (c *Console) trialText(trial replay.Trial) error {
	for _, note := range trial.Notes {
		c.Stderr.line(cyan("note"), plain(": %s", note))
	}
	if trial.Errors.Then != "" && trial.Errors.Now == "" {
		c.Stdout.line(green("mended"), bold(": the render no longer fails"))
		c.Stdout.labelled("was", trial.Errors.Then)
	}
	for _, change := range trial.Verdicts {
		c.Stdout.line(yellow("patch"), bold(" "+change.At), plain(": %s, was %s", cmp.Or(change.Now, "absent"), cmp.Or(change.Then, "absent")))
	}
	for _, finding := range trial.Mended {
		c.Stdout.line(green("mended"), bold(": "+finding.Title+"  ").padded(placeColumn-len("mended")), plain("%s", finding.At))
	}
	for _, finding := range trial.Findings {
		c.Stdout.Finding(finding)
	}
	if trial.Errors.Now != "" {
		c.Stderr.Failure(&findings.RunReport{Name: "the changed render", Error: trial.Errors.Now})
		return nil
	}
	return c.Changes([]review.Changes{review.NewChanges(diff.Comparison{Differences: trial.Differences})}, Text)
}
