// Package review joins the results of several clusters into one answer for a pull request. Start at [NewCheck] and [NewChanges].
package review

import (
	"path/filepath"
	"regexp"
	"slices"
	"strconv"

	"github.com/sluice-gitops/sluice/internal/preview"
	"github.com/sluice-gitops/sluice/internal/provenance/findings"
	"github.com/sluice-gitops/sluice/stages"
)

// Cluster says which cluster a result is for, and where its files are.
type Cluster struct {
	// Name is empty if the user asked about one folder.
	Name string
	// HasPeers says that there are other clusters, so that a result must name its own.
	HasPeers bool
	// Repository is the folder that a forge's paths start from.
	Repository string
	Options    preview.Options
}

// Place is a line of the repository. File is empty for a place outside it.
type Place struct {
	File string
	Line int
}

func (c Cluster) placeOf(at stages.Position) Place {
	folder, isMapped := c.Options.Folders[at.Source]
	if at.Source == preview.Checkout {
		folder = c.Options.Root
	} else if !isMapped {
		return Place{}
	}
	relative, err := filepath.Rel(c.Repository, filepath.Join(folder, at.File))
	if err != nil || at.File == "" || !filepath.IsLocal(relative) {
		return Place{}
	}
	return Place{File: filepath.ToSlash(relative), Line: at.Line}
}

func (c Cluster) names() []string {
	if !c.HasPeers {
		return nil
	}
	return []string{c.Name}
}

// Finding is a finding with all the runs and clusters that have it.
type Finding struct {
	findings.Finding
	Runs     []string `json:"runs"`
	Clusters []string `json:"clusters,omitempty"`
	Place    Place    `json:"-"`
}

// Failure is a run that has failed alike in some clusters.
type Failure struct {
	Run      string   `json:"run"`
	Error    string   `json:"error"`
	Clusters []string `json:"clusters,omitempty"`
	// Old says that the run fails in the same way at the revision that is compared with.
	Old   bool  `json:"old,omitempty"`
	Place Place `json:"-"`
}

// Check is the result of sluice check.
type Check struct {
	Findings []*Finding `json:"findings"`
	Failures []*Failure `json:"failures"`
	// WithoutSchema has the kinds that were not validated.
	WithoutSchema []string `json:"kindsWithoutSchema,omitempty"`
	// Clusters names those that were checked, if there are several.
	Clusters []string `json:"clusters,omitempty"`
	// Old counts the warnings that [Check.Since] has left out.
	Old int `json:"oldWarnings,omitempty"`

	Gaps []Gap `json:"-"`
	// Unrendered names each cluster, or else the folder, that has Kustomizations and has skipped them all.
	Unrendered []string `json:"-"`
	// Runs counts those that were not skipped.
	Runs, Patches int `json:"-"`
}

// NewCheck returns the result for one cluster.
func NewCheck(cluster Cluster, report *findings.Report) Check {
	check := Check{Findings: []*Finding{}, Failures: failuresOf(cluster, report), WithoutSchema: report.WithoutSchema, Gaps: gapsOf(report), Clusters: cluster.names()}
	var all []*Finding
	for _, run := range report.Runs {
		for _, finding := range run.Findings {
			all = append(all, &Finding{Finding: finding, Runs: []string{run.Run.Label()}, Clusters: cluster.names(), Place: cluster.placeOf(finding.Position)})
		}
		if !run.Skipped {
			check.Runs++
		}
		check.Patches += len(run.Patches)
	}
	check.Findings = joinFindings(all)
	if rendersNothing(report) {
		check.Unrendered = append(cluster.names(), cluster.Options.Path)[:1]
	}
	return check
}

// rendersNothing reports whether the first run was skipped, or all Kustomizations below it were.
func rendersNothing(report *findings.Report) bool {
	var skipped, tried int
	for _, run := range report.Runs {
		switch {
		case run.Skipped && (run.Run.Parent == nil || run.Run.IsKustomization()):
			skipped++
		case run.Run.Parent != nil && run.Run.IsKustomization():
			tried++
		}
	}
	return skipped > 0 && tried == 0
}

// errorPlace matches the FILE[:LINE] at the start of a run's error.
var errorPlace = regexp.MustCompile(`^([^\s:]+\.\w+)(?::(\d+))?: `)

func failuresOf(cluster Cluster, report *findings.Report) []*Failure {
	failures := []*Failure{}
	for _, run := range report.Runs {
		if run.Error == "" {
			continue
		}
		failure := &Failure{Run: run.Run.Label(), Error: run.Error, Clusters: cluster.names()}
		if match := errorPlace.FindStringSubmatch(run.Error); match != nil {
			line, _ := strconv.Atoi(match[2])
			failure.Place = cluster.placeOf(stages.Position{Source: run.Run.SourceOf(match[1]), File: match[1], Line: line})
		}
		failures = append(failures, failure)
	}
	return failures
}

// JoinChecks returns one result, in which what several clusters share stands once.
func JoinChecks(checks []Check) (joined Check) {
	for _, check := range checks {
		joined.Findings = append(joined.Findings, check.Findings...)
		joined.Failures = append(joined.Failures, check.Failures...)
		joined.WithoutSchema = union(joined.WithoutSchema, check.WithoutSchema)
		joined.Clusters = append(joined.Clusters, check.Clusters...)
		joined.Gaps = append(joined.Gaps, check.Gaps...)
		joined.Unrendered = append(joined.Unrendered, check.Unrendered...)
		joined.Runs += check.Runs
		joined.Patches += check.Patches
	}
	joined.Findings = joinFindings(joined.Findings)
	joined.Failures = joinFailures(joined.Failures)
	joined.Gaps = joinGaps(joined.Gaps)
	slices.Sort(joined.WithoutSchema)
	return joined
}

func joinFindings(all []*Finding) []*Finding {
	type key struct{ source, at, file, message string }
	joined := []*Finding{}
	known := map[key]*Finding{}
	for _, finding := range all {
		k := key{finding.Source, finding.At, finding.Place.File, finding.Message}
		if first := known[k]; first != nil {
			first.Runs = union(first.Runs, finding.Runs)
			first.Clusters = union(first.Clusters, finding.Clusters)
		} else {
			known[k] = finding
			joined = append(joined, finding)
		}
	}
	return joined
}

func joinFailures(all []*Failure) []*Failure {
	joined := []*Failure{}
	for _, failure := range all {
		i := slices.IndexFunc(joined, func(other *Failure) bool {
			return other.Run == failure.Run && other.Error == failure.Error && other.Old == failure.Old
		})
		if i >= 0 {
			joined[i].Clusters = union(joined[i].Clusters, failure.Clusters)
		} else {
			joined = append(joined, failure)
		}
	}
	return joined
}

// union adds to names those of more that it lacks.
func union(names, more []string) []string {
	for _, name := range more {
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}
