package output

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/fluxcd/pkg/apis/meta"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice-gitops/sluice/api/fleet"
)

// fleetSummary is the JSON of one Fleet.
type fleetSummary struct {
	Name string `json:"name"`
	fleet.Status
}

// Fleets prints the clusters of each Fleet, sorted by the Fleet's name.
func (p *Printer) Fleets(fleets []fleet.Fleet, format Format) error {
	summaries := []fleetSummary{}
	for _, f := range fleets {
		summaries = append(summaries, fleetSummary{f.Namespace + "/" + f.Name, f.Status})
	}
	slices.SortFunc(summaries, func(a, b fleetSummary) int { return strings.Compare(a.Name, b.Name) })
	if format == JSON {
		return p.JSON(struct {
			Fleets []fleetSummary `json:"fleets"`
		}{summaries})
	}
	for _, summary := range summaries {
		p.fleet(summary)
	}
	return p.err
}

func (p *Printer) fleet(f fleetSummary) {
	ready := cmp.Or(apimeta.FindStatusCondition(f.Conditions, meta.ReadyCondition), &metav1.Condition{Reason: "New", Message: "the controller has not reconciled it yet"})
	p.line(bold(f.Name), plain("  %s: %s", ready.Reason, brief(ready.Message)))
	rows := [][]span{{faint("WAVE"), faint("CLUSTER"), faint("STATE"), faint("REVISION"), {}}}
	for _, cluster := range f.Clusters {
		rows = append(rows, []span{{text: cluster.Wave}, {text: cluster.Name}, clusterState(cluster.State), {text: brief(cmp.Or(cluster.Revision, "-"))}, {text: brief(cluster.Message)}})
	}
	widths := make([]int, len(rows[0]))
	for _, row := range rows {
		for i, cell := range row {
			widths[i] = max(widths[i], len(cell.text)+2)
		}
	}
	for _, row := range rows {
		line := []span{{text: "  "}}
		for i, cell := range row[:len(row)-1] {
			line = append(line, cell.padded(widths[i]))
		}
		p.line(append(line, row[len(row)-1])...)
	}
	p.line()
}

func clusterState(state fleet.State) span {
	switch state {
	case fleet.Healthy:
		return green(string(state))
	case fleet.Failed, fleet.Invalid:
		return red(string(state))
	case fleet.Updating:
		return cyan(string(state))
	case fleet.Unreachable, fleet.Suspended, fleet.DeletionsHeld, fleet.Held:
		return yellow(string(state))
	default:
		return faint(string(state))
	}
}

var longDigest = regexp.MustCompile(`(sha\d+:[0-9a-f]{8})[0-9a-f]+`)

// brief returns the first line of text, with its digests cut short.
func brief(text string) string {
	first, _, _ := strings.Cut(text, "\n")
	return longDigest.ReplaceAllString(first, "$1")
}
