package provenance

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"

	"github.com/sluice-gitops/sluice/stages"
)

// reaches reports whether the patch is handed on to a run below its own.
func (p *Patch) reaches(run *Run) bool {
	use := p.use()
	if run.IsRelease() {
		return use.Charts && (run.Parent == p.run || use.Recursive && run.descendsFrom(p.run))
	}
	return use.Recursive && run.descendsFrom(p.run)
}

// reachEdit returns the fields that the patch lacks to reach a run below its own, and the same in words.
func (p *Patch) reachEdit(run *Run) (edit Edit, words string) {
	edit = Edit{}
	if run.IsRelease() && !p.use().Charts {
		edit["charts"] = "true"
	}
	if (!run.IsRelease() || run.Parent != p.run) && !p.use().Recursive {
		edit["recursive"] = "true"
	}
	return edit, `add "` + strings.Join(sortedKeys(edit), `: true" and "`) + `: true" to this patch`
}

// explainChartSlip knows what Helm does to names and namespaces that a post-renderer cannot see.
func (c *candidate) explainChartSlip(m *mismatch, now identity) bool {
	if c.object == nil || !c.object.run.IsRelease() {
		return false
	}
	run, installed := c.object.run, now
	installed.id.Namespace = run.ReleaseNamespace()
	switch {
	case m.field == namespaceField && now.id.Namespace == "" && !now.id.IsClusterScoped() && m.holds(installed):
		m.distance = timing
		m.why = "has no namespace when post-renderers run; its template sets none, and Helm puts it in " + run.ReleaseNamespace() + " only at install"
	case m.field == nameField && now.id.Name == run.ReleaseName()+"-"+m.want:
		m.why = "is named after its release, " + run.ReleaseName() + ", which the target leaves out"
	default:
		return false
	}
	return true
}

// explainUnseen covers the objects of a chart that Helm keeps from post-renderers.
func (c *candidate) explainUnseen() (why, action string) {
	if c.object.IsChartCRD() {
		return "is in " + c.object.file() + ", and post-renderers do not see a crds folder", "take the CRD from a Kustomization, and set spec.install.crds to Skip"
	}
	return "is a hook, which spec.postRenderStrategy: " + string(helmv2.PostRenderStrategyNoHooks) + " keeps from post-renderers",
		"set spec.postRenderStrategy to " + string(helmv2.PostRenderStrategyCombined)
}

// explainNotInChart covers a post-renderer's target that nothing comes close to.
func explainNotInChart(run *Run, kind, nearest string) Finding {
	finding := Finding{Detail: "the chart " + run.chart + " renders no such object" + nearest, Fix: "correct the target, or remove the patch"}
	if silent := run.silentTemplates(kind); len(silent) > 0 {
		finding.Detail += fmt.Sprintf(". Its %s would come from %s, but not with these values", kind, mention(silent))
		finding.Fix = "set the value that turns it on, or remove the patch"
	}
	return finding
}

// silentTemplates lists the chart's templates that spell out kind, and gave no object.
func (r *Run) silentTemplates(kind string) (files []string) {
	spelt := regexp.MustCompile(`(?m)^kind: *"?` + regexp.QuoteMeta(kind) + `"?\s*$`)
	for _, file := range r.tree.Files {
		_, within, _ := strings.Cut(file.Path, "/")
		rendered := slices.ContainsFunc(r.steps, func(step stages.Step) bool {
			return len(step.Effects) > 0 && strings.HasSuffix(step.Template, "/"+within)
		})
		if kind == "" || rendered || !strings.Contains(file.Path, "/templates/") {
			continue
		}
		if content, _ := r.read(file.Path); spelt.Match(content) {
			files = append(files, within)
		}
	}
	return files
}
