package helm

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sort"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	releaseutil "helm.sh/helm/v4/pkg/release/v1/util"
	"sigs.k8s.io/yaml"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/internal/kustomize"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
	"github.com/sluice-gitops/sluice/stages/kit/helmspec"
)

// Documents templates the chart with the release's values. It returns the manifest and the hooks in install order.
func (r *Release) Documents(ctx context.Context, answers helmspec.Answers) ([]kustomize.ChartDocument, *Prepared, error) {
	values, err := r.Values()
	if err != nil {
		return nil, nil, err
	}
	prepared, err := r.Prepare(answers.Setting, values)
	if err != nil {
		return nil, nil, err
	}
	files, err := r.playBack(ctx, prepared, answers)
	if err != nil {
		return nil, nil, err
	}
	documents, err := r.documentsIn(files)
	return documents, prepared, err
}

// documentsWith is [Release.Documents] with other values, which it may modify.
func (r *Release) documentsWith(ctx context.Context, answers helmspec.Answers, values map[string]any) ([]kustomize.ChartDocument, error) {
	prepared, err := r.Prepare(answers.Setting, values)
	if err != nil {
		return nil, err
	}
	files, err := r.render(ctx, prepared, Playback(answers))
	if err != nil {
		return nil, err
	}
	return r.documentsIn(files)
}

func (r *Release) documentsIn(files map[string]string) ([]kustomize.ChartDocument, error) {
	hooks, manifests, err := releaseutil.SortManifests(files, nil, releaseutil.InstallOrder)
	if err != nil {
		return nil, fmt.Errorf("%w (a line is counted in the template's output)", err)
	}
	var documents []kustomize.ChartDocument
	for _, manifest := range manifests {
		documents = append(documents, r.document(manifest.Name, kustomize.Manifest, manifest.Content))
	}
	for _, hook := range hooks {
		documents = append(documents, r.document(hook.Path, kustomize.Hooks, hook.Manifest))
	}
	r.addLineEnds(documents)
	return documents, nil
}

// addLineEnds gives each document the end that it has when Flux parses it. A block scalar on its last line keeps that end.
// Flux always has a post-renderer, so Helm parses a template's output as it is. But where hooks are post-rendered
// apart or not at all, Helm first joins the sorted documents of each template again, with a line end between them.
func (r *Release) addLineEnds(documents []kustomize.ChartDocument) {
	strategy := r.Spec.Release.PostRenderStrategy()
	if strategy == "" || strategy == helmv2.PostRenderStrategyCombined {
		return
	}
	type group struct {
		template string
		part     kustomize.Part
	}
	isFollowed := map[group]bool{}
	for i, document := range slices.Backward(documents) {
		own := group{document.Template, document.Part}
		clientAddsEnd := !document.Part.PostRendered(r.Spec.Release) && !strings.HasSuffix(document.Text, "\n")
		if isFollowed[own] || clientAddsEnd {
			documents[i].Text += "\n"
		}
		isFollowed[own] = true
	}
}

func (r *Release) document(template string, part kustomize.Part, text string) kustomize.ChartDocument {
	return kustomize.ChartDocument{Template: template, File: r.pathOf(template), Part: part, Text: text}
}

// CRDs returns the documents of the chart's crds folders, and a finding for each document that Flux ignores.
func (r *Release) CRDs(prepared *Prepared) (documents []kustomize.ChartDocument, dropped []stages.Finding, err error) {
	files := prepared.CRDFiles()
	for _, name := range slices.Sorted(maps.Keys(files)) {
		text, err := filetree.Text([]byte(files[name]))
		if err != nil {
			return nil, nil, fmt.Errorf("%s: %w", r.pathOf(name), err)
		}
		split := releaseutil.SplitManifests(text)
		keys := slices.Collect(maps.Keys(split))
		sort.Sort(releaseutil.BySplitManifestsOrder(keys))
		for _, key := range keys {
			var head releaseutil.SimpleHead
			if err := yaml.Unmarshal([]byte(split[key]), &head); err != nil {
				return nil, nil, fmt.Errorf("%s: %w", r.pathOf(name), err)
			}
			if head.Kind == "CustomResourceDefinition" && strings.HasPrefix(head.Version, "apiextensions.k8s.io/") {
				documents = append(documents, r.document(name, kustomize.CRDs, split[key]+"\n"))
			} else if head.Kind != "" {
				dropped = append(dropped, stages.Finding{
					Code: stages.DocumentDropped, Severity: stages.Note, At: stages.At(r.pathOf(name), 0), Title: "a document is dropped",
					Message: fmt.Sprintf("Flux takes only CRDs from a crds folder, and this is a %s", head.Kind), Fix: "move it to the chart's templates",
				})
			}
		}
	}
	return documents, dropped, nil
}
