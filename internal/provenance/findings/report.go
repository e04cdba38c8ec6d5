// Package findings judges the record of runs. It settles the verdict of each patch, says why a
// patch matched nothing, and reports whatever else an author would want to know. Start at [Explain].
package findings

import (
	"cmp"
	"slices"
	"strings"

	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/internal/provenance/internal/show"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

// Report is what became of a set of runs. Its JSON is a contract with scripts.
type Report struct {
	Runs []*RunReport `json:"runs"`
}

// Records returns the runs that the report was made from.
func (r *Report) Records() []*provenance.Run {
	runs := make([]*provenance.Run, len(r.Runs))
	for i, run := range r.Runs {
		runs[i] = run.Run
	}
	return runs
}

// RunReport is one run of a [Report].
type RunReport struct {
	Name   string `json:"name"`
	Kind   string `json:"kind"`
	Parent string `json:"parent"`
	// Source and Cluster are as in [Run].
	Source  string `json:"source,omitempty"`
	Cluster string `json:"cluster,omitempty"`
	Error   string `json:"error"`
	Skipped bool   `json:"skipped,omitempty"`

	// Chart and Values are a HelmRelease's.
	Chart  string             `json:"chart,omitempty"`
	Values []provenance.Value `json:"values,omitempty"`

	Objects  kubeobj.Objects     `json:"objects"`
	Patches  []*provenance.Patch `json:"patches"`
	Findings []Finding           `json:"findings"`
	Plugins  []provenance.Plugin `json:"plugins,omitempty"`

	Run *provenance.Run `json:"-"`
}

// Finding is something that a run's author would want to know.
type Finding struct {
	Code     stages.Code     `json:"code"`
	Severity stages.Severity `json:"severity"`
	At       string          `json:"at"`
	Source   string          `json:"source,omitempty"`
	// Message is Title and Detail in one.
	Message string `json:"message"`
	Fix     string `json:"fix"`
	// Edits are the ways to mend a patch that a program can make. Any one will do.
	Edits []Edit `json:"edits,omitempty"`

	// Injected marks an unmatched patch that a patch of the run's parent put there.
	Injected bool            `json:"-"`
	Title    string          `json:"-"`
	Target   string          `json:"-"`
	Detail   string          `json:"-"`
	Position stages.Position `json:"-"`
	// quotes is an object that it tells of, whose run may have secrets of its own.
	quotes *provenance.Object
}

// Options say how much of the tree of Kustomizations the runs are.
type Options struct {
	// Partial says that the runs are one branch of a larger tree. A patch that
	// other branches can share is then not blamed for matching nothing in this one.
	Partial bool
}

// analysis is one call of Explain.
type analysis struct {
	Options
	runs    []*provenance.Run
	reports map[*provenance.Run]*RunReport
	// shared groups the patches of all runs by where they were written.
	shared map[patchKey][]*provenance.Patch
	found  map[findingKey]bool
}

// findingKey is equal for findings that a run reports only once.
type findingKey struct {
	run         *provenance.Run
	at, message string
}

// Explain gives every patch of the runs its verdict, and looks for surprises.
// Parents come before their children.
func Explain(runs []*provenance.Run, options Options) (*Report, error) {
	a := &analysis{Options: options, runs: runs, reports: map[*provenance.Run]*RunReport{}, shared: map[patchKey][]*provenance.Patch{}, found: map[findingKey]bool{}}
	report := &Report{Runs: []*RunReport{}}
	for _, run := range runs {
		report.Runs = append(report.Runs, a.begin(run))
	}
	for _, run := range report.Runs {
		for _, patch := range run.Patches {
			a.judge(patch)
			a.inspectPatch(patch)
		}
		a.inspectObjects(run.Run)
	}
	a.findDuplicates()
	a.findAutoscaled()
	for _, run := range runs {
		if run.Err() != nil {
			return nil, run.Err()
		}
	}
	return report, nil
}

func (a *analysis) begin(run *provenance.Run) *RunReport {
	report := &RunReport{
		Name: run.Name, Kind: run.OwnerKind(), Source: run.Source, Cluster: run.Cluster,
		Error: run.Error, Skipped: run.Skipped, Chart: run.Chart(), Values: run.Values(), Run: run,
		Objects: append(kubeobj.Objects{}, run.Objects...), Patches: run.Patches(), Findings: []Finding{}, Plugins: run.Plugins(),
	}
	if run.Error != "" {
		report.Objects = kubeobj.Objects{}
	}
	if run.Parent != nil {
		report.Parent = run.Parent.Name
	}
	a.reports[run] = report
	for _, patch := range report.Patches {
		a.shared[keyOf(patch)] = append(a.shared[keyOf(patch)], patch)
	}
	for _, note := range run.Notes {
		a.add(run, Finding{Code: note.Code, Severity: note.Severity, Position: positionOf(run, note), Title: cmp.Or(note.Title, noteTitle(note.Code)), Detail: note.Message, Fix: note.Fix})
	}
	return report
}

func noteTitle(code stages.Code) string {
	return cmp.Or(map[stages.Code]string{
		stages.LiveValuesLost:   "the values from before a live patch are lost",
		stages.KeyUnknown:       "a key means nothing",
		stages.VariableUnknown:  "variables are left as written",
		stages.SOPSEncrypted:    "an object stays encrypted",
		stages.SourceAssumed:    "the checkout stands in for a source",
		stages.RunSkipped:       "a Kustomization is skipped",
		stages.FleetUnrendered:  "a Fleet is not rendered",
		stages.ChartVolatile:    "a chart uses randomness or the clock",
		stages.LookupUnanswered: "a chart looks into the cluster",
		stages.ValuesUnknown:    "values are left out",
		stages.SpecRefused:      "Sluice would stall on this spec",
		stages.ClusterAssumed:   "a cluster's labels are not known",
	}[code], string(code))
}

func (a *analysis) add(run *provenance.Run, finding Finding) {
	if finding.Position = run.Absolute(finding.Position); a.silenced(finding) {
		return
	}
	finding.At, finding.Source = finding.Position.String(), finding.Position.Source
	quoted := run
	if finding.quotes != nil && finding.quotes.Run() != nil {
		quoted = finding.quotes.Run()
	}
	finding.quotes = nil
	redact := func(text string) string {
		if quoted != run {
			text = quoted.RedactFinding(text)
		}
		return run.RedactFinding(text)
	}
	for _, text := range []*string{&finding.Title, &finding.Target, &finding.Detail, &finding.Fix} {
		*text = redact(*text)
	}
	finding.Edits = slices.DeleteFunc(finding.Edits, func(edit Edit) bool { return redact(show.JSON(edit)) != show.JSON(edit) })
	if finding.Message = finding.Title; finding.Detail != "" {
		finding.Message += ": " + finding.Detail
	}
	if key := (findingKey{run, finding.At, finding.Message}); !a.found[key] {
		a.found[key], a.reports[run].Findings = true, append(a.reports[run].Findings, finding)
	}
}

// positionOf returns where a stage's finding belongs: for a plug-in's, where its field, or the nearest above, was written.
func positionOf(r *provenance.Run, finding stages.Finding) stages.Position {
	if finding.Object == nil {
		return finding.At
	}
	o, pointer := r.AllObjects()[*finding.Object], finding.Field
	for !o.Has(pointer) {
		pointer = pointer[:strings.LastIndex(pointer, "/")]
	}
	return o.Position(pointer)
}
