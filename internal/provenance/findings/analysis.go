package findings

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/utils/lru"

	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/internal/provenance/internal/show"
	"github.com/sluice-gitops/sluice/internal/schema"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

// Options say which part of the tree of Kustomizations the runs cover, and what is known of their cluster.
type Options struct {
	// Partial says that the runs are one branch of a larger tree. A patch that
	// other branches can share is then not blamed for matching nothing in this one.
	Partial bool
	// InServer says that the process serves many tenants. The costly checks then look only at the
	// first run, read only a chart of ordinary size, and use only the built-in schemas.
	InServer bool
	// Schemas, if set, validates each object.
	Schemas *schema.Catalog
	// Policies are those that the runs went through.
	Policies []Policy
	// UnderFlux says that Flux runs the cluster. Sluice's own fields are then warnings, and no fix has them.
	UnderFlux bool
	// Provided names the objects that the user vouches for, as Kind/namespace/name.
	Provided []string
	// ClusterLacks, if set, reports whether the cluster is known to lack an object. It settles what a partial tree cannot.
	ClusterLacks func(kind, namespace, name string) bool
}

// analysis is one call of Explain.
type analysis struct {
	Options
	runs    []*provenance.Run
	reports map[*provenance.Run]*RunReport
	// shared groups the patches of all runs by where they were written.
	shared map[patchKey][]*provenance.Patch
	found  map[findingKey]bool
	report *Report
	// spent counts the costly cases that each check has looked at in each run.
	spent map[budgetKey]int
	// charts has the [chartValues] of recent charts, by [chartKey].
	charts *lru.Cache

	// These are filled when first needed: the files that some run has loaded, and the other manifests by source.
	loaded   map[sourceFile]bool
	unloaded map[string][]fileText
}

// findingKey is equal for findings that a run reports only once.
type findingKey struct {
	run         *provenance.Run
	at, message string
}

// maxCostly is how many costly cases one check looks at in one run. The server explains every tenant's runs in its own process.
const maxCostly = 200

type budgetKey struct {
	run  *provenance.Run
	code stages.Code
}

// mayLookAt counts one more costly case for a check, and reports whether that is within [maxCostly].
func (a *analysis) mayLookAt(run *provenance.Run, code stages.Code) bool {
	a.spent[budgetKey{run, code}]++
	return a.spent[budgetKey{run, code}] <= maxCostly
}

// Explain settles the verdict of every patch in the runs, and collects their findings.
// Each parent must come before its children.
func Explain(runs []*provenance.Run, options Options) (*Report, error) {
	return explain(runs, options, true)
}

// ExplainFailures is [Explain] for a caller that needs only each run's error and recorded notes. If no run can have an error, it runs no check.
func ExplainFailures(runs []*provenance.Run) (*Report, error) {
	mayFail := slices.ContainsFunc(runs, func(run *provenance.Run) bool { return run.Error != "" || run.Spec.Kustomization.StrictPatches })
	return explain(runs, Options{Partial: true}, mayFail)
}

func explain(runs []*provenance.Run, options Options, withChecks bool) (*Report, error) {
	report := &Report{Runs: []*RunReport{}}
	a := &analysis{
		Options: options, runs: runs, report: report, reports: map[*provenance.Run]*RunReport{},
		shared: map[patchKey][]*provenance.Patch{}, found: map[findingKey]bool{}, spent: map[budgetKey]int{}, unloaded: map[string][]fileText{},
		charts: lru.New(knownCharts),
	}
	for _, run := range runs {
		report.Runs = append(report.Runs, a.begin(run))
	}
	if withChecks {
		a.runChecks(checks())
	}
	for _, run := range runs {
		if run.Err() != nil {
			return nil, run.Err()
		}
	}
	return report, nil
}

// begin starts the run's report, with the findings that its stages recorded.
func (a *analysis) begin(run *provenance.Run) *RunReport {
	report := &RunReport{
		Name: run.Name, Kind: run.OwnerKind(), Source: run.Source, Cluster: run.Cluster,
		Error: run.WithOriginalPaths(run.Error), Skipped: run.Skipped, Chart: run.Chart(), Values: run.Values(), Run: run,
		Objects: append(kubeobj.Objects{}, run.Objects...), Patches: run.Patches(), Entries: run.Entries(), Findings: []Finding{}, Plugins: run.Plugins(),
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

// add masks the secrets in a finding and lists it under run, unless it is silenced or is listed already.
func (a *analysis) add(run *provenance.Run, finding Finding) {
	finding.Position = run.Absolute(finding.Position)
	if a.silenced(finding) {
		return
	}
	finding.Line = strings.TrimSpace(a.lineAt(finding.Position))
	finding.Position = a.originOf(finding.Position)
	a.settleAdvice(&finding)
	finding.At = finding.Position.String()
	finding.Source = finding.Position.Source
	quoted := run
	if finding.quotes != nil {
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
		*text = run.WithOriginalPaths(redact(*text))
	}
	finding.Edits = slices.DeleteFunc(finding.Edits, func(edit Edit) bool { return redact(show.JSON(edit)) != show.JSON(edit) })
	finding.Message = finding.Title
	if finding.Detail != "" {
		finding.Message += ": " + finding.Detail
	}
	if key := (findingKey{run, finding.At, finding.Message}); !a.found[key] {
		a.found[key] = true
		a.reports[run].Findings = append(a.reports[run].Findings, finding)
	}
}

// addForPatch adds a finding at the patch's list entry.
func (a *analysis) addForPatch(patch *provenance.Patch, finding Finding) {
	finding.Position = patch.Step().At
	a.add(patch.Run(), finding)
}

// originOf returns the place of a position in the source that an ArtifactGenerator has copied its file from, if one has.
func (a *analysis) originOf(at stages.Position) stages.Position {
	for _, run := range a.runs {
		if origin, isCopy := run.Copies[at.File]; isCopy && run.Source == at.Source {
			origin.Line = at.Line
			return origin
		}
	}
	return at
}
