package fetch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"regexp"
	"strconv"
	"strings"

	"github.com/Masterminds/semver/v3"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/internal/cosign"
	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
)

// chartName is what Flux accepts as the name of a chart in a repository.
var chartName = regexp.MustCompile(`^[a-z0-9-]+((/|\.|/\.)[a-z0-9-]+)*/?\.?$`)

// shortHash is how much of a source's revision goes into a chart's version.
const shortHash = 12

func (f *fetcher) fetchChart(ctx context.Context, source sourcespec.Chart) (tree snapshot, err error) {
	if files := source.Spec.ValuesFiles; len(files) == 1 && path.Clean(files[0]) == valuesFile {
		source.Spec.ValuesFiles = nil // the default
	}
	switch err = refuseChart(source); {
	case err != nil:
	case source.Repository != nil:
		tree, err = f.pullChart(ctx, source)
	case source.From != nil:
		tree, err = f.buildChart(ctx, source)
	default:
		err = failf(sourcespec.ChartReferenceReason, "it has no source")
	}
	if err != nil {
		return snapshot{}, fmt.Errorf("chart %s: %w", source.Spec.Chart, err)
	}
	return tree, nil
}

func refuseChart(source sourcespec.Chart) error {
	verify := source.Spec.Verify
	if verify == nil {
		return nil
	}
	return refuse(append(
		verifySettings(verify.Provider, verify.SecretRef, verify.MatchOIDCIdentity),
		setting{"spec.verify for a chart that is not from a HelmRepository of type oci", source.Repository == nil || !isRegistry(*source.Repository)},
	)...)
}

// pullChart gets a chart from a HelmRepository.
func (f *fetcher) pullChart(ctx context.Context, source sourcespec.Chart) (snapshot, error) {
	spec := source.Spec
	if !chartName.MatchString(spec.Chart) {
		return snapshot{}, failf(sourcespec.ChartReferenceReason, "a chart's name has only lower case letters, digits, dashes, and single slashes or dots between them")
	}
	found, err := f.findChart(ctx, *source.Repository, source.From, spec.Chart, spec.Version)
	if err != nil {
		return snapshot{}, err
	}
	version, err := withMetadata(found.version, buildMetadata(source))
	if err != nil {
		return snapshot{}, err
	}
	var keys []cosign.Key
	if spec.Verify != nil { // then only what a trusted key vouches for now may stay
		if keys, err = f.cosignKeys(ctx, spec.Verify.SecretRef.Name); err != nil {
			return snapshot{}, err
		}
	} else if last, stays := f.lastChart(ctx, spec.Chart, version); stays {
		return last, nil
	}
	settings := []any{found.identity, spec.Chart, spec.ValuesFiles, spec.IgnoreMissingValuesFiles}
	return f.cached(ctx, f.grant(source.Repository.Spec.URL), version, settings, func() (listing, error) {
		var verification sourcespec.Verification
		if spec.Verify != nil {
			if err := found.verify(keys); err != nil {
				return listing{}, err
			}
			verification = sourcespec.Verification{Verified: true, Message: "verified signature of version " + version}
		}
		packed, err := f.downloadChart(ctx, found)
		if err != nil {
			return listing{}, err
		}
		listed, err := f.listPulled(ctx, packed, spec, version)
		listed.details.Chart.Name, listed.details.Verification = spec.Chart, verification
		return listed, err
	})
}

// listPulled leaves a package as it is, unless it has values files to merge.
func (f *fetcher) listPulled(ctx context.Context, packed []byte, spec sourcev1.HelmChartSpec, version string) (listing, error) {
	files, err := f.unpackChart(ctx, packed)
	if err == nil {
		_, err = files.metadata()
	}
	if err != nil {
		return listing{}, permanent(sourcespec.ChartPullReason, fmt.Errorf("the package of version %s: %w", version, err))
	}
	if len(spec.ValuesFiles) == 0 {
		return f.listPackage(ctx, packed)
	}
	loaded, err := files.load()
	if err != nil {
		return listing{}, permanent(sourcespec.ChartPackageReason, err)
	}
	merged, err := f.mergeValuesFiles(ctx, loaded, spec, files.read)
	if err != nil {
		return listing{}, err
	}
	return f.repackage(ctx, loaded, version, merged)
}

// lastChart returns the chart that the run was given, if it has this name and version and is whole.
func (f *fetcher) lastChart(ctx context.Context, name, version string) (snapshot, bool) {
	last, err := stages.LastChartSlot.Get(ctx, f.payloads)
	if err != nil || last.Details.Chart.Name != name || last.Revision != version {
		return snapshot{}, false
	}
	generation, generationErr := generationOf(ctx, f.payloads.Content)
	tree, treeErr := stages.GetTree(ctx, f.payloads.Content, last.Tree)
	if errors.Join(generationErr, treeErr) != nil {
		return snapshot{}, false
	}
	kept := snapshot{digest: last.Tree, revision: version, details: last.Details, versions: make([]string, len(tree.Files)), unchanged: true}
	return kept, f.recent.holds(ctx, f.payloads.Content, kept, generation)
}

// buildMetadata is what Flux adds to a chart's version, so that a release
// notices a change for which Chart.yaml has no new version.
func buildMetadata(source sourcespec.Chart) string {
	var parts []string
	if source.Repository == nil && source.Spec.ReconcileStrategy == sourcev1.ReconcileStrategyRevision {
		hash := source.From.Revision[strings.LastIndex(source.From.Revision, ":")+1:]
		hash = cmp.Or(hash, strings.Repeat("0", shortHash)) // a folder has no revision
		parts = append(parts, hash[:min(len(hash), shortHash)])
	}
	if len(source.Spec.ValuesFiles) > 0 {
		parts = append(parts, strconv.FormatInt(max(source.Generation, 1), 10))
	}
	return strings.Join(parts, ".")
}

func withMetadata(version, metadata string) (string, error) {
	if metadata == "" {
		return version, nil
	}
	parsed, err := semver.NewVersion(version)
	if err == nil {
		*parsed, err = parsed.SetMetadata(metadata)
	}
	if err != nil {
		return "", failf(sourcespec.ChartVersionReason, "adding +%s to the version %s: %w", metadata, version, err)
	}
	return parsed.String(), nil
}
