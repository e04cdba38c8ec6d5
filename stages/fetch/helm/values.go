package helm

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"helm.sh/helm/v4/pkg/chart/common"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"sigs.k8s.io/yaml"

	"github.com/sluice-gitops/sluice/stages/fetch/internal/failure"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
)

// mergeValuesFiles replaces the chart's values.yaml with the merged spec.valuesFiles. It stores and returns the
// files that it merged.
func (f *fetcher) mergeValuesFiles(ctx context.Context, into *chart.Chart, spec sourcev1.HelmChartSpec, read func(name string) ([]byte, error)) (merged []filetree.File, err error) {
	if len(spec.ValuesFiles) == 0 {
		return nil, nil
	}
	values := map[string]any{}
	var budget chartBudget
	for i, name := range spec.ValuesFiles {
		text, err := read(name)
		switch missing := errors.Is(err, fs.ErrNotExist); {
		case missing && spec.IgnoreMissingValuesFiles:
			continue
		case missing:
			return nil, failure.Newf(sourcespec.ValuesFilesReason, "spec.valuesFiles[%d]: %w", i, err)
		case err != nil:
			return nil, err
		}
		if err := budget.addYAML(name, text); err != nil {
			return nil, err
		}
		own, err := common.ReadValues(text)
		if err != nil {
			return nil, failure.Newf(sourcespec.ValuesFilesReason, "spec.valuesFiles[%d]: %s: %w", i, name, err)
		}
		if spec.SourceRef.Kind == sourcev1.HelmRepositoryKind && path.Clean(name) == valuesFile {
			own = into.Values // Helm has merged every document of the file, and ReadValues reads only the first
		}
		digest, err := f.Payloads.Content.Put(ctx, text)
		if err != nil {
			return nil, fmt.Errorf("storing %s: %w", name, err)
		}
		values = loader.MergeMaps(values, own)
		merged = append(merged, filetree.File{Path: name, Digest: digest, Size: int64(len(text))})
	}
	return merged, replaceValues(into, values)
}

func replaceValues(of *chart.Chart, values map[string]any) (err error) {
	i := slices.IndexFunc(of.Raw, func(file *common.File) bool { return file.Name == valuesFile })
	if i < 0 {
		return failure.Newf(sourcespec.ValuesFilesReason, "spec.valuesFiles replace the chart's %s, and it has none", valuesFile)
	}
	of.Raw[i].Data = nil
	if len(values) > 0 {
		of.Raw[i].Data, err = yaml.Marshal(values)
	}
	return err
}
