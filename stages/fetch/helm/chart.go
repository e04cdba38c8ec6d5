package helm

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
	"github.com/sluice-gitops/sluice/stages/fetch/internal/failure"
	"github.com/sluice-gitops/sluice/stages/fetch/internal/registry"
	"github.com/sluice-gitops/sluice/stages/fetch/internal/session"
	"github.com/sluice-gitops/sluice/stages/fetch/internal/snapshot"
	"github.com/sluice-gitops/sluice/stages/internal/cosign"
	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
)

// chartName is what Flux accepts as the name of a chart in a repository.
var chartName = regexp.MustCompile(`^[a-z0-9-]+((/|\.|/\.)[a-z0-9-]+)*/?\.?$`)

// shortHash is how much of a source's revision goes into a chart's version.
const shortHash = 12

func (f *fetcher) fetchChart(ctx context.Context, source sourcespec.Chart) (tree snapshot.Snapshot, err error) {
	if files := source.Spec.ValuesFiles; len(files) == 1 && path.Clean(files[0]) == valuesFile {
		source.Spec.ValuesFiles = nil // the default
	}
	err = checkSupported(source)
	switch {
	case err != nil:
	case source.Repository != nil:
		tree, err = f.pullChart(ctx, source)
	case source.From != nil:
		tree, err = f.buildChart(ctx, source)
	default:
		err = failure.Newf(sourcespec.ChartReferenceReason, "it has no source")
	}
	if err != nil {
		return snapshot.Snapshot{}, fmt.Errorf("chart %s: %w", source.Spec.Chart, err)
	}
	return tree, nil
}

func checkSupported(source sourcespec.Chart) error {
	verify := source.Spec.Verify
	if verify == nil {
		return nil
	}
	return failure.Unsupported(
		failure.Setting{Name: "spec.verify.provider " + verify.Provider, IsSet: verify.Provider != "" && verify.Provider != "cosign"},
		failure.Setting{Name: "spec.verify for a chart that is not from a HelmRepository of type oci", IsSet: source.Repository == nil || !isRegistry(*source.Repository)},
	)
}

// pullChart gets a chart from a HelmRepository.
func (f *fetcher) pullChart(ctx context.Context, source sourcespec.Chart) (snapshot.Snapshot, error) {
	spec := source.Spec
	if !chartName.MatchString(spec.Chart) {
		return snapshot.Snapshot{}, failure.Newf(sourcespec.ChartReferenceReason, "a chart's name has only lower case letters, digits, dashes, and single slashes or dots between them")
	}
	found, err := f.findChart(ctx, *source.Repository, source.From, spec.Chart, spec.Version)
	if err != nil {
		return snapshot.Snapshot{}, err
	}
	version, err := withMetadata(found.version, buildMetadata(source))
	if err != nil {
		return snapshot.Snapshot{}, err
	}
	var trust cosign.Trust
	if verify := spec.Verify; verify != nil { // the last chart is not reused, since its signer may no longer be trusted
		trust, err = registry.ReadTrust(ctx, f.Session, sourcev1.OCIRepositoryVerification{SecretRef: verify.SecretRef, MatchOIDCIdentity: verify.MatchOIDCIdentity})
		if err != nil {
			return snapshot.Snapshot{}, err
		}
	} else if last, reusable := f.lastChart(ctx, spec.Chart, version); reusable {
		return last, nil
	}
	settings := []any{found.identity, spec.Chart, spec.ValuesFiles, spec.IgnoreMissingValuesFiles, spec.Verify}
	return f.Cached(ctx, f.Scope(source.Repository.Spec.URL), version, settings, func() (snapshot.Listing, error) {
		var verification sourcespec.Verification
		if spec.Verify != nil {
			signer, err := found.verify(trust)
			if err != nil {
				return snapshot.Listing{}, err
			}
			verification = sourcespec.Verification{Verified: true, Message: "verified signature of version " + version, Signer: signer}
		}
		packed, err := f.downloadChart(ctx, found)
		if err != nil {
			return snapshot.Listing{}, err
		}
		listed, err := f.listPulled(ctx, packed, spec, version)
		listed.Details.Chart.Name = spec.Chart
		listed.Details.Verification = verification
		return listed, err
	})
}

// listPulled leaves a package as it is, unless it has values files to merge.
func (f *fetcher) listPulled(ctx context.Context, packed []byte, spec sourcev1.HelmChartSpec, version string) (snapshot.Listing, error) {
	files, err := f.unpackChart(ctx, packed)
	if err == nil {
		_, err = files.metadata()
	}
	if err != nil {
		return snapshot.Listing{}, failure.WithReason(sourcespec.ChartPullReason, fmt.Errorf("the package of version %s: %w", version, err))
	}
	if len(spec.ValuesFiles) == 0 {
		return f.listPackage(ctx, packed)
	}
	loaded, err := files.load()
	if err != nil {
		return snapshot.Listing{}, failure.WithReason(sourcespec.ChartPackageReason, err)
	}
	merged, err := f.mergeValuesFiles(ctx, loaded, spec, files.read)
	if err != nil {
		return snapshot.Listing{}, err
	}
	return f.repackage(ctx, loaded, version, merged)
}

// lastChart returns the chart of the previous run, if it has this name and version and the store still has all of it.
func (f *fetcher) lastChart(ctx context.Context, name, version string) (snapshot.Snapshot, bool) {
	last, err := stages.LastChartSlot.Get(ctx, f.Payloads)
	if err != nil || last.Details.Chart.Name != name || last.Revision != version {
		return snapshot.Snapshot{}, false
	}
	generation, generationErr := session.GenerationOf(ctx, f.Payloads.Content)
	tree, treeErr := stages.GetTree(ctx, f.Payloads.Content, last.Tree)
	if errors.Join(generationErr, treeErr) != nil {
		return snapshot.Snapshot{}, false
	}
	kept := snapshot.Snapshot{Digest: last.Tree, Revision: version, Details: last.Details, Files: len(tree.Files), Unchanged: true}
	return kept, f.Cache.IsComplete(ctx, f.Payloads.Content, kept, generation)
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
		return "", failure.Newf(sourcespec.ChartVersionReason, "adding +%s to the version %s: %w", metadata, version, err)
	}
	return parsed.String(), nil
}
