package policies

import (
	"context"
	"errors"
	"slices"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/decision"
	"github.com/sluice-gitops/sluice/internal/controller/policy"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
	"github.com/sluice-gitops/sluice/store"
)

// chartFiles are the files of a chart that have a policy.
type chartFiles struct {
	tree  filetree.Tree
	files []filetree.File
}

func policyFilesBelow(tree filetree.Tree, dir string) chartFiles {
	found := chartFiles{tree: tree}
	for _, folder := range policy.FoldersMeantBy(tree, dir) {
		for file := range tree.Below(folder) {
			if file.HasPolicy {
				found.files = append(found.files, file)
			}
		}
	}
	return found
}

// committedChart looks at a release's chart as the commit behind the change has it. It finds no files in a chart that comes packaged.
func (s *Survey) committedChart(ctx context.Context, release *api.HelmRelease) (chartFiles, error) {
	ref, folder := chartFolderOf(ctx, s.env, release)
	commit, err := s.commitFor(ctx, ref)
	if commit == nil {
		return chartFiles{}, err
	}
	if all, err := policyFilesOf(ctx, s.env, commit.artifact.Tree); len(all) == 0 {
		return chartFiles{}, err
	}
	tree, err := treeOf(ctx, s.env, commit.artifact.Tree)
	return policyFilesBelow(tree, folder), err
}

// nextChart looks at the chart that a release has to render. An edit with no new version is not in it, unless the chart cannot be packaged.
func (s *Survey) nextChart(ctx context.Context, release *api.HelmRelease, chart *offer) (chartFiles, error) {
	if chart.Stuck {
		return s.committedChart(ctx, release)
	}
	tree, err := treeOf(ctx, s.env, chart.artifact.Tree)
	return policyFilesBelow(tree, "."), err
}

// chartDrafts returns the policies in those files of a release's chart that are new since its last render, if the release
// cannot render them. One that only lacks its values has none, since the change at hand may bring the values.
func (s *Survey) chartDrafts(ctx context.Context, release *api.HelmRelease, render lastRender) (drafts kubeobj.Objects, _ error) {
	self := controller.ApplierOf(release)
	chart, chartErr := s.offerOf(ctx, self.Source)
	newest, runErr := s.env.NewestRun(ctx, self.Key)
	if err := errors.Join(chartErr, runErr); err != nil {
		return nil, err
	}
	_, hasRendered := newest.Render()
	hasFailed := newest.Failed() || newest.Trigger() == decision.Retry
	failsToRender := hasFailed && !hasRendered
	if !chart.Stuck && !failsToRender && !self.Suspended && *self.Rollback == nil {
		return nil, nil
	}
	next, nextErr := s.nextChart(ctx, release, chart)
	before, beforeErr := treeOf(ctx, s.env, render.tree())
	if err := errors.Join(nextErr, beforeErr); err != nil {
		return nil, err
	}
	for _, file := range next.files {
		if slices.ContainsFunc(before.Files, func(rendered filetree.File) bool { return rendered.Digest == file.Digest }) {
			continue
		}
		content, err := next.tree.Read(ctx, s.env.Engine.NewPayloads().Content, file.Path)
		if err != nil && !store.Lost(err) {
			return nil, err
		}
		drafts = append(drafts, policy.ParseTemplate(file.Path, content)...)
	}
	return drafts, nil
}
