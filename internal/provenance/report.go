package provenance

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
	"github.com/sluice-gitops/sluice/stages/kit/phrase"
)

// Report is what became of a set of runs. Its JSON is a contract with scripts.
type Report struct {
	Runs []*RunReport `json:"runs"`
}

// Records returns the runs that the report was made from.
func (r *Report) Records() []*Run {
	runs := make([]*Run, len(r.Runs))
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
	Chart  string  `json:"chart,omitempty"`
	Values []Value `json:"values,omitempty"`

	Objects  kubeobj.Objects `json:"objects"`
	Patches  []*Patch        `json:"patches"`
	Findings []Finding       `json:"findings"`
	Plugins  []Plugin        `json:"plugins,omitempty"`

	Run *Run `json:"-"`
}

// Patch is one patch in one run. A base or component that the run uses twice gives one Patch.
type Patch struct {
	// At is where its list entry was written, and Source the source of that file.
	At     string `json:"at"`
	Source string `json:"source,omitempty"`
	// Name is its place in its list, such as spec.patches[0].
	Name string `json:"name"`
	// File holds its text, unless that is inline.
	File    string           `json:"file,omitempty"`
	Type    stages.PatchType `json:"type,omitempty"`
	Target  string           `json:"target,omitempty"`
	Stage   stages.Name      `json:"stage"`
	Verdict Verdict          `json:"verdict"`
	// Matched names the objects that it selected, changed or not.
	Matched []string `json:"matched"`
	Changes []Change `json:"changes"`

	run   *Run
	steps []int
	shown Filter
}

// Change is one field that a step changed, with secrets masked.
type Change struct {
	// Object is the final Kind/namespace/name.
	Object string `json:"object"`
	// Field is a JSON pointer. It is empty where the whole object was deleted.
	Field string     `json:"field"`
	Op    jsondoc.Op `json:"op"`
	From  any        `json:"from"`
	To    any        `json:"to"`
	// MovedFrom is the index that a moved list entry had.
	MovedFrom *int `json:"movedFrom,omitempty"`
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
	quotes *Object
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
	runs    []*Run
	reports map[*Run]*RunReport
	// shared groups the patches of all runs by where they were written.
	shared map[patchKey][]*Patch
	found  map[findingKey]bool
}

// findingKey is equal for findings that a run reports only once.
type findingKey struct {
	run         *Run
	at, message string
}

// Explain gives every patch of the runs its verdict, and looks for surprises.
// Parents come before their children.
func Explain(runs []*Run, options Options) (*Report, error) {
	a := &analysis{Options: options, runs: runs, reports: map[*Run]*RunReport{}, shared: map[patchKey][]*Patch{}, found: map[findingKey]bool{}}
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
		if run.fault != nil {
			return nil, run.fault
		}
	}
	return report, nil
}

func (a *analysis) begin(run *Run) *RunReport {
	report := &RunReport{
		Name: run.Name, Kind: run.kind(), Source: run.Source, Cluster: run.Cluster,
		Error: run.Error, Skipped: run.Skipped, Chart: run.chart, Values: run.Values(), Run: run,
		Objects: append(kubeobj.Objects{}, run.Objects...), Patches: run.patches(), Findings: []Finding{}, Plugins: run.plugins(),
	}
	if run.Error != "" {
		report.Objects = kubeobj.Objects{}
	}
	if run.Parent != nil {
		report.Parent = run.Parent.Name
	}
	a.reports[run] = report
	for _, patch := range report.Patches {
		a.shared[patch.key()] = append(a.shared[patch.key()], patch)
	}
	for _, note := range run.Notes {
		a.add(run, Finding{Code: note.Code, Severity: note.Severity, Position: run.placeOf(note), Title: cmp.Or(note.Title, noteTitle(note.Code)), Detail: note.Message, Fix: note.Fix})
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
		stages.ClusterAssumed:   "a cluster's labels are not known",
	}[code], string(code))
}

func (a *analysis) add(run *Run, finding Finding) {
	if finding.Position = run.absolute(finding.Position); a.silenced(finding) {
		return
	}
	finding.At, finding.Source = finding.Position.String(), finding.Position.Source
	quoted := run
	if finding.quotes != nil && finding.quotes.run != nil {
		quoted = finding.quotes.run
	}
	finding.quotes = nil
	redact := func(text string) string {
		if quoted != run {
			text = quoted.decryptedMask.Redact(quoted.redact(text))
		}
		return run.decryptedMask.Redact(run.redact(text))
	}
	for _, text := range []*string{&finding.Title, &finding.Target, &finding.Detail, &finding.Fix} {
		*text = redact(*text)
	}
	finding.Edits = slices.DeleteFunc(finding.Edits, func(edit Edit) bool { return redact(compact(edit)) != compact(edit) })
	if finding.Message = finding.Title; finding.Detail != "" {
		finding.Message += ": " + finding.Detail
	}
	if key := (findingKey{run, finding.At, finding.Message}); !a.found[key] {
		a.found[key], a.reports[run].Findings = true, append(a.reports[run].Findings, finding)
	}
}

// mention lists a few names in a sentence, and counts the rest.
func mention(names []string) string {
	const shown = 3
	switch n := len(names); {
	case n == 1:
		return names[0]
	case n <= shown+1:
		return strings.Join(names[:n-1], ", ") + " and " + names[n-1]
	default:
		return strings.Join(names[:shown], ", ") + " and " + phrase.Count(n-shown, "other", "others")
	}
}

func sortedKeys[K cmp.Ordered, V any](m map[K]V) []K { return slices.Sorted(maps.Keys(m)) }

func namesOf(objects []*Object) []string {
	names, named := []string{}, map[string]bool{}
	for _, o := range objects {
		if name := o.Name(); !named[name] {
			names, named[name] = append(names, name), true
		}
	}
	return names
}
