// Package findings judges the record of runs. It settles the verdict of each patch, says why a
// patch matched nothing, and reports whatever else an author would want to know. Start at [Explain].
// checks.go has the table of the kinds of finding.
package findings

import (
	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

// Report has the objects, verdicts and findings of a set of runs. Its JSON is a contract with scripts.
type Report struct {
	Runs []*RunReport `json:"runs"`
	// WithoutSchema has the kinds that [Options.Schemas] could not validate, as Kind.group.
	WithoutSchema []string `json:"-"`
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
	// Source and Cluster are as in [provenance.Run].
	Source  string `json:"source,omitempty"`
	Cluster string `json:"cluster,omitempty"`
	Error   string `json:"error"`
	Skipped bool   `json:"skipped,omitempty"`

	// Chart and Values are set for a HelmRelease.
	Chart  string             `json:"chart,omitempty"`
	Values []provenance.Value `json:"values,omitempty"`

	Objects  kubeobj.Objects     `json:"objects"`
	Patches  []*provenance.Patch `json:"patches"`
	Entries  []*provenance.Entry `json:"entries,omitempty"`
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
	// Edits are alternative fixes of a patch, which a program can apply.
	Edits []Edit `json:"edits,omitempty"`

	// Injected marks an unmatched patch that a patch of the run's parent put there.
	Injected bool            `json:"-"`
	Title    string          `json:"-"`
	Target   string          `json:"-"`
	Detail   string          `json:"-"`
	Position stages.Position `json:"-"`
	// Line is the text at Position, unmasked. It tells a finding again after its line has moved.
	Line string `json:"-"`
	// sluiceFix is another fix, with a field that Flux does not have.
	sluiceFix string
	// quotes is an object that the text mentions. The secrets of that object's run are masked too.
	quotes *provenance.Object
}
