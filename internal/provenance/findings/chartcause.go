package findings

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"

	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/internal/provenance/internal/show"
	"github.com/sluice-gitops/sluice/stages"
)

// explainChartMistake explains a mismatch that comes from how Helm sets names and namespaces.
// It fills in m, and reports whether it could.
func (c *candidate) explainChartMistake(m *mismatch, now provenance.Identity) bool {
	if c.object == nil || !c.object.Run().IsRelease() {
		return false
	}
	run := c.object.Run()
	installed := now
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

// explainUnseen explains an object of a chart that Helm does not pass to post-renderers.
func (c *candidate) explainUnseen() (why, action string) {
	if c.object.IsChartCRD() {
		return "is in " + c.object.File() + ", and post-renderers do not see a crds folder", "take the CRD from a Kustomization, and set spec.install.crds to Skip"
	}
	return "is a hook, which spec.postRenderStrategy: " + string(helmv2.PostRenderStrategyNoHooks) + " keeps from post-renderers",
		"set spec.postRenderStrategy to " + string(helmv2.PostRenderStrategyCombined)
}

// explainNotInChart explains a post-renderer's target that nothing comes close to.
func explainNotInChart(run *provenance.Run, kind, nearest string) Finding {
	finding := Finding{Detail: "the chart " + run.Chart() + " renders no such object" + nearest, Fix: "correct the target, or remove the patch"}
	if empty := emptyTemplates(run, kind); len(empty) > 0 {
		finding.Detail += fmt.Sprintf(". Its %s would come from %s, but not with these values", kind, show.List(empty))
		finding.Fix = "set the value that turns it on, or remove the patch"
	}
	return finding
}

// emptyTemplates lists the chart's templates that declare the kind, but rendered no object.
func emptyTemplates(run *provenance.Run, kind string) (files []string) {
	declaration := regexp.MustCompile(`^kind: *"?` + regexp.QuoteMeta(kind) + `"?\s*$`)
	for _, file := range run.Tree().Files {
		_, within, _ := strings.Cut(file.Path, "/")
		rendered := slices.ContainsFunc(run.Steps(), func(step stages.Step) bool {
			return len(step.Effects) > 0 && strings.HasSuffix(step.Template, "/"+within)
		})
		if kind == "" || rendered || !strings.Contains(file.Path, "/templates/") {
			continue
		}
		if slices.ContainsFunc(run.Lines(file.Path), declaration.MatchString) {
			files = append(files, within)
		}
	}
	return files
}
