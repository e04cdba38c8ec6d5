package findings

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"

	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/internal/provenance/internal/show"
	"github.com/sluice-gitops/sluice/stages"
)

// reaches reports whether the patch is handed on to a run below its own.
func reaches(p *provenance.Patch, run *provenance.Run) bool {
	use := p.Use()
	if run.IsRelease() {
		return use.Charts && (run.Parent == p.Run() || use.Recursive && run.DescendsFrom(p.Run()))
	}
	return use.Recursive && run.DescendsFrom(p.Run())
}

// reachEdit returns the fields that the patch lacks to reach a run below its own, and the same in words.
func reachEdit(p *provenance.Patch, run *provenance.Run) (edit Edit, words string) {
	edit = Edit{}
	if run.IsRelease() && !p.Use().Charts {
		edit["charts"] = "true"
	}
	if (!run.IsRelease() || run.Parent != p.Run()) && !p.Use().Recursive {
		edit["recursive"] = "true"
	}
	return edit, `add "` + strings.Join(slices.Sorted(maps.Keys(edit)), `: true" and "`) + `: true" to this patch`
}

// explainChartSlip knows what Helm does to names and namespaces that a post-renderer cannot see.
func (c *candidate) explainChartSlip(m *mismatch, now provenance.Identity) bool {
	if c.object == nil || !c.object.Run().IsRelease() {
		return false
	}
	run, installed := c.object.Run(), now
	installed.ID.Namespace = run.ReleaseNamespace()
	switch {
	case m.field == namespaceField && now.ID.Namespace == "" && !now.ID.IsClusterScoped() && m.holds(installed):
		m.distance = timing
		m.why = "has no namespace when post-renderers run; its template sets none, and Helm puts it in " + run.ReleaseNamespace() + " only at install"
	case m.field == nameField && now.ID.Name == run.ReleaseName()+"-"+m.want:
		m.why = "is named after its release, " + run.ReleaseName() + ", which the target leaves out"
	default:
		return false
	}
	return true
}

// explainUnseen covers the objects of a chart that Helm keeps from post-renderers.
func (c *candidate) explainUnseen() (why, action string) {
	if c.object.IsChartCRD() {
		return "is in " + c.object.File() + ", and post-renderers do not see a crds folder", "take the CRD from a Kustomization, and set spec.install.crds to Skip"
	}
	return "is a hook, which spec.postRenderStrategy: " + string(helmv2.PostRenderStrategyNoHooks) + " keeps from post-renderers",
		"set spec.postRenderStrategy to " + string(helmv2.PostRenderStrategyCombined)
}

// explainNotInChart covers a post-renderer's target that nothing comes close to.
func explainNotInChart(run *provenance.Run, kind, nearest string) Finding {
	finding := Finding{Detail: "the chart " + run.Chart() + " renders no such object" + nearest, Fix: "correct the target, or remove the patch"}
	if silent := silentTemplates(run, kind); len(silent) > 0 {
		finding.Detail += fmt.Sprintf(". Its %s would come from %s, but not with these values", kind, show.List(silent))
		finding.Fix = "set the value that turns it on, or remove the patch"
	}
	return finding
}

// silentTemplates lists the chart's templates that spell out kind, and gave no object.
func silentTemplates(r *provenance.Run, kind string) (files []string) {
	spelt := regexp.MustCompile(`^kind: *"?` + regexp.QuoteMeta(kind) + `"?\s*$`)
	for _, file := range r.Tree().Files {
		_, within, _ := strings.Cut(file.Path, "/")
		rendered := slices.ContainsFunc(r.Steps(), func(step stages.Step) bool {
			return len(step.Effects) > 0 && strings.HasSuffix(step.Template, "/"+within)
		})
		if kind == "" || rendered || !strings.Contains(file.Path, "/templates/") {
			continue
		}
		if slices.ContainsFunc(r.Lines(file.Path), spelt.MatchString) {
			files = append(files, within)
		}
	}
	return files
}
