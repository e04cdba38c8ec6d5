package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/sluice-gitops/sluice/internal/history/replay"
	"github.com/sluice-gitops/sluice/internal/provenance/diff"
	"github.com/sluice-gitops/sluice/internal/provenance/findings"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
	"github.com/sluice-gitops/sluice/stages/kit/phrase"
)

// replays is the output of sluice replay.
type replays struct {
	Runs []replay.Result `json:"runs"`
	// Renders is how many it took, since runs with an equal record share one.
	Renders int `json:"renders"`
}

// replays prints only the runs that need attention if brief is set.
func (c *console) replays(all replays, format string, brief bool) (err error) {
	counts := map[replay.Verdict]int{}
	for _, result := range all.Runs {
		counts[result.Verdict]++
		if format == "text" && (!brief || result.Verdict == replay.Differs || result.Verdict == replay.Unreadable) {
			c.stdout.replayed(result)
		}
	}
	if format == "json" {
		err = c.stdout.json(all)
	} else if brief {
		c.stdout.line(plain("%s: %d same, %d different, %d unreadable, %d with nothing to render. It took %s.",
			phrase.Count(len(all.Runs), "run", "runs"), counts[replay.Same], counts[replay.Differs], counts[replay.Unreadable], counts[replay.Nothing],
			phrase.Count(all.Renders, "render", "renders")))
	}
	if err = cmp.Or(err, c.stdout.err); counts[replay.Differs]+counts[replay.Unreadable] > 0 {
		return cmp.Or(err, errReported)
	}
	return err
}

func (p *printer) replayed(result replay.Result) {
	verdict := map[replay.Verdict]span{
		replay.Same: green("same"), replay.Differs: red("differs"), replay.Unreadable: red("unreadable"), replay.Nothing: cyan("nothing to render"),
	}[result.Verdict]
	p.line(verdict, bold(": run "+result.Run+" of "+result.Object.String()), faint(" "+result.Revision))
	if p.labelled("why", result.Why); len(result.Stages) == 0 {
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
		p.divergence(*result.Difference)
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

func (p *printer) divergence(difference replay.Difference) {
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

func valueOrAbsent(value any, absent bool) string {
	if absent {
		return "absent"
	}
	encoded, _ := json.Marshal(value) // it was decoded from JSON
	return string(encoded)
}

func versions(of replay.Versions) string {
	return fmt.Sprintf("sluice %s, kustomize %s", cmp.Or(of.Sluice, "unknown"), cmp.Or(of.Kustomize, "unknown"))
}

// trial fails the command if the changed render fails.
func (c *console) trial(trial replay.Trial, format string) (err error) {
	if format == "json" {
		err = c.stdout.json(trial)
	} else {
		err = c.trialText(trial)
	}
	if err = cmp.Or(err, c.stdout.err); trial.Errors.Now != "" {
		return cmp.Or(err, errReported)
	}
	return err
}

func (c *console) trialText(trial replay.Trial) error {
	for _, note := range trial.Notes {
		c.stderr.line(cyan("note"), plain(": %s", note))
	}
	if trial.Errors.Then != "" && trial.Errors.Now == "" {
		c.stdout.line(green("mended"), bold(": the render no longer fails"))
		c.stdout.labelled("was", trial.Errors.Then)
	}
	for _, change := range trial.Verdicts {
		c.stdout.line(yellow("patch"), bold(" "+change.At), plain(": %s, was %s", cmp.Or(change.Now, "absent"), cmp.Or(change.Then, "absent")))
	}
	for _, finding := range trial.Mended {
		c.stdout.line(green("mended"), bold(": "+finding.Title+"  ").padded(placeColumn-len("mended")), plain("%s", finding.At))
	}
	for _, finding := range trial.Findings {
		c.stdout.finding(finding)
	}
	if trial.Errors.Now != "" {
		c.stderr.failure(&findings.RunReport{Name: "the changed render", Error: trial.Errors.Now})
		return nil
	}
	return c.comparison(diff.Comparison{Differences: trial.Differences}, "text")
}
