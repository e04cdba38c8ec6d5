package release

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/chartutil"
	"github.com/opencontainers/go-digest"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/internal/helm"
	"github.com/sluice-gitops/sluice/stages/kit/helmspec"
)

// desired holds the inputs that decide whether a release needs an upgrade. The templates' output counts only in a rollback.
type desired struct {
	*helm.Release
	// values are as they would come back from Helm's record, where every number is a float.
	values       map[string]any
	valuesDigest string
	// postRenderers and commonMetadata are Flux's digests of those fields, or "" for one that is not set.
	postRenderers  string
	commonMetadata string
	// postRender is a digest of everything that edits the templates' output: those two fields, and the plug-ins.
	postRender string
	// objects is a digest of the render. Only a rollback goes by it, to restore random values too.
	objects string
}

func loadDesired(ctx context.Context, job *stages.Job, charts *helm.Charts) (*desired, error) {
	chart, err := helm.Load(ctx, job, charts)
	if err != nil {
		return nil, err
	}
	values, _ := chart.Values() // invalid values fail the build stage, so such a run never gets here
	d := &desired{Release: chart, valuesDigest: digestValues(values)}
	encoded, err := json.Marshal(values)
	if err := errors.Join(err, json.Unmarshal(encoded, &d.values)); err != nil {
		return nil, stages.Fail(helmspec.ValuesErrorReason, fmt.Errorf("chart %s: the values cannot be stored as JSON", chart))
	}
	spec := d.spec()
	if len(spec.PostRenderers) > 0 {
		d.postRenderers = digestJSON(spec.PostRenderers).String()
	}
	if spec.CommonMetadata != nil {
		d.commonMetadata = digestJSON(spec.CommonMetadata).String()
	}
	d.postRender = labelValue([]any{d.postRenderers, d.commonMetadata, chart.Spec.Plugins})
	d.objects = labelValue(stages.ObjectsSlot.Digest(job.Payloads))
	return d, nil
}

// spec returns the run's spec, with the defaults of its feature gates.
func (d *desired) spec() *helmv2.HelmReleaseSpec {
	return new(d.Spec.Release.Gates.Defaulted(d.Spec.Release.Spec))
}

// lacksDigest reports whether a revision has the desired version of an OCI artifact as the helm CLI names it.
func (d *desired) lacksDigest(stored *revision) bool {
	plain, _, _ := strings.Cut(d.Version, "+")
	return d.Digest != "" && stored.Chart.Metadata.Version == plain
}

func (d *desired) hasValuesOf(stored *revision) bool {
	if upgrade := d.spec().Upgrade; upgrade != nil && upgrade.PreserveValues {
		return containsValues(stored.Config, d.values)
	}
	return digestValues(stored.Config) == digestValues(d.values)
}

// containsValues reports whether values, laid over stored ones, would change nothing.
func containsValues(stored, values map[string]any) bool {
	for key, value := range values {
		inner, isMap := value.(map[string]any)
		storedInner, isStoredMap := stored[key].(map[string]any)
		if isMap && isStoredMap {
			if !containsValues(storedInner, inner) {
				return false
			}
		} else if digestJSON(value) != digestJSON(stored[key]) {
			return false
		}
	}
	return true
}

func digestValues(values map[string]any) string {
	return chartutil.DigestValues(digest.SHA256, values).String()
}

func digestOfNoPostRenderers() string { return digestJSON([]helmv2.PostRenderer{}).String() }

// digestJSON hashes a value as helm-controller does, with the encoder's line end.
func digestJSON(value any) digest.Digest {
	digester := digest.SHA256.Digester()
	_ = json.NewEncoder(digester.Hash()).Encode(value) // all that is hashed was read from JSON
	return digester.Digest()
}
