package release_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/test/kit/chartrepo"
)

// The recorded answers are changed after the render, so that the template would fail if it ran again.
func TestApplyRunsNoTemplate(t *testing.T) {
	w := newWorld(t, appChart("1.0.0", chartrepo.Files{
		"templates/NOTES.txt":  "revision {{ .Release.Revision }}",
		"templates/again.yaml": `{{ if .Capabilities.APIVersions.Has "again/v1" }}{{ fail "a template ran" }}{{ end }}`,
	}), "")
	apply := func() outcome {
		job := w.render()
		answers := read(w, job, stages.AnswersSlot)
		answers.Setting.APIVersions = append(answers.Setting.APIVersions, "again/v1")
		require.NoError(w, stages.AnswersSlot.Put(w.Context(), job.Payloads, answers))
		return w.apply(job)
	}
	w.did(apply(), atInterval, installed)
	w.edit("{values: {new: 1}}")
	w.did(apply(), atInterval, upgraded)
	require.Contains(t, w.helm("get", "notes", "app"), "revision 2")
	stored := w.helm("get", "all", "app", "--template", "{{ range .Release.Chart.Templates }}{{ .Name }} {{ end }}")
	require.Contains(t, stored, "templates/again.yaml", "Helm's record has the whole chart")
}
