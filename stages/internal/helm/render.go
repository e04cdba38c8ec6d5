package helm

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"helm.sh/helm/v4/pkg/chart/common"
	"helm.sh/helm/v4/pkg/chart/common/util"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	"helm.sh/helm/v4/pkg/engine"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/helmspec"
)

// NotesFile is the template whose output Helm keeps as a release's notes.
const NotesFile = "templates/NOTES.txt"

// Prepared is a chart without the subcharts that its values turn off, ready for one render.
type Prepared struct {
	// Notes is the output of [NotesFile], once the render has succeeded.
	Notes string

	chart *chart.Chart
	// supplied are the values that Helm would store with the release.
	supplied map[string]any
}

// Prepare does to a copy of the chart what an install or upgrade does before templating. It may modify
// values, which usually come from [Release.Values].
func (r *Release) Prepare(setting helmspec.Setting, values map[string]any) (*Prepared, error) {
	loaded := r.Chart()
	loaded.Metadata.Version = cmp.Or(setting.ChartVersion, loaded.Metadata.Version)
	if preserved := setting.Preserved; preserved != nil {
		var before map[string]any
		loaded.Values = nil
		if err := errors.Join(json.Unmarshal(preserved.Supplied, &before), json.Unmarshal(preserved.Computed, &loaded.Values)); err != nil {
			return nil, err
		}
		values = util.CoalesceTables(values, before)
	}
	if err := chartutil.ProcessDependencies(loaded, values); err != nil {
		return nil, fmt.Errorf("Chart.yaml: dependencies: %w", err)
	}
	return &Prepared{chart: loaded, supplied: values}, nil
}

// CRDFiles returns the files of the crds folders, by Helm's name for them.
func (p *Prepared) CRDFiles() map[string]string {
	files := map[string]string{}
	for _, crd := range p.chart.CRDObjects() {
		files[crd.Filename] = string(crd.File.Data)
	}
	return files
}

// render returns the text of each template except the notes, by Helm's name for the template. It does
// not check the values against the chart's schema, which may need the network.
func (r *Release) render(ctx context.Context, prepared *Prepared, script *Script) (map[string]string, error) {
	setting := script.Answers.Setting
	capabilities, err := Capabilities(setting)
	if err != nil {
		return nil, err
	}
	if wanted := prepared.chart.Metadata.KubeVersion; wanted != "" && !chartutil.IsCompatibleRange(wanted, capabilities.KubeVersion.String()) {
		return nil, fmt.Errorf("Chart.yaml asks for a kubeVersion %s, and Kubernetes is %s", wanted, setting.KubeVersion)
	}
	options := common.ReleaseOptions{Name: r.Name, Namespace: r.Namespace, Revision: setting.Revision, IsInstall: !setting.Upgrade, IsUpgrade: setting.Upgrade}
	scope, err := util.ToRenderValuesWithSchemaValidation(prepared.chart, prepared.supplied, options, capabilities, true)
	if err != nil {
		return nil, err
	}
	functions := script.Functions()
	functions[markerFunction] = func(marker string) string {
		stages.WorkOn(ctx, r.pathOf(strings.TrimSuffix(marker, markerSuffix)))
		return ""
	}
	addMarkers(prepared.chart)
	files, err := engine.Engine{CustomTemplateFuncs: functions}.RenderWithContext(ctx, prepared.chart, scope)
	if err != nil {
		return nil, errors.New(shorten(strings.Join(strings.Fields(err.Error()), " "))) // Helm breaks its errors into lines
	}
	size := 0
	for _, name := range slices.Sorted(maps.Keys(files)) {
		size += len(files[name])
		if size > MaxOutput {
			return nil, fmt.Errorf("%s: a chart's templates may make %d MiB of text at most", r.pathOf(name), MaxOutput>>20)
		}
	}
	prepared.Notes = files[path.Join(prepared.chart.Name(), NotesFile)]
	maps.DeleteFunc(files, func(name, _ string) bool {
		return strings.HasSuffix(name, path.Base(NotesFile)) || strings.HasSuffix(name, markerSuffix)
	})
	return files, nil
}
