package helmspec

import (
	"encoding/json"
	"errors"
	"slices"

	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
	"github.com/sluice-gitops/sluice/stages/kit/redact"
)

// DefaultKubeVersion is that of the Kubernetes client that Sluice is built with, as with helm template.
const DefaultKubeVersion = "v1.37.0"

// Answers are all that a chart's templates learn from outside the chart and its values.
type Answers struct {
	Setting Setting `json:"setting"`
	// Lookups are the distinct calls of lookup.
	Lookups []Answer `json:"lookups,omitempty"`
	// Volatile are the calls of functions that use randomness or the clock, in order.
	Volatile []Answer `json:"volatile,omitempty"`
}

// Answer is one call of a template function.
type Answer struct {
	Function string `json:"function"`
	// Arguments is a JSON list.
	Arguments json.RawMessage `json:"arguments"`
	Result    json.RawMessage `json:"result,omitempty"`
	Error     string          `json:"error,omitempty"`
	// Secrets are the values that a lookup found in objects which may hold secrets, apart from a Secret's data.
	Secrets []string `json:"secrets,omitempty"`
}

// Objects returns the object that a lookup found, or the items of its list.
func (a Answer) Objects() (objects []map[string]any) {
	found, _ := jsondoc.Document(a.Result) // a failed lookup has no result
	items, isList := found["items"].([]any)
	if !isList && len(found) > 0 {
		return []map[string]any{found}
	}
	for _, item := range items {
		object, _ := item.(map[string]any)
		objects = append(objects, object)
	}
	return objects
}

// Setting is the state of the cluster and of the release, as templates see it.
type Setting struct {
	// KubeVersion is the API server's, such as v1.34.3-eks.1.
	KubeVersion string `json:"kubeVersion"`
	// APIVersions has each group/version, and each group/version/Kind.
	APIVersions []string `json:"apiVersions"`
	// Helm is .Capabilities.HelmVersion. It is recorded, or it would change with Sluice's version.
	Helm HelmVersion `json:"helm"`
	// ChartVersion is .Chart.Version. It may differ from the chart's own in its build metadata.
	ChartVersion string `json:"chartVersion,omitempty"`
	// Revision is the number that the release would get.
	Revision int  `json:"revision"`
	Upgrade  bool `json:"upgrade,omitempty"`
	// Preserved is set for an upgrade with spec.upgrade.preserveValues.
	Preserved *PreservedValues `json:"preserved,omitempty"`
}

// HelmVersion is the build of the Helm SDK that first rendered a chart.
type HelmVersion struct {
	Version           string `json:"version"`
	GoVersion         string `json:"goVersion,omitempty"`
	KubeClientVersion string `json:"kubeClientVersion,omitempty"`
}

// PreservedValues are those of the deployed release, as JSON objects.
type PreservedValues struct {
	// Supplied is what the user supplied. Computed is Supplied merged over the chart's defaults.
	Supplied json.RawMessage `json:"supplied"`
	Computed json.RawMessage `json:"computed"`
}

// ErrNoAnswer marks a transient error of a [LookupFunc]. The error is not recorded, and the stage is retried.
var ErrNoAnswer = errors.New("the cluster has no answer")

// LookupFunc is the template function lookup. It returns an empty map for what does not exist.
type LookupFunc func(apiVersion, kind, namespace, name string) (map[string]any, error)

// Secrets returns the secrets in the objects that were looked up, and the hashes and ciphertexts that were made.
func (a Answers) Secrets() (secrets []string) {
	for _, answer := range a.Lookups {
		secrets = append(secrets, answer.Secrets...)
		for _, object := range answer.Objects() {
			secrets = append(secrets, redact.SecretData(object)...)
		}
	}
	for _, answer := range a.Volatile {
		if !slices.Contains([]string{"bcrypt", "encryptAES", "htpasswd"}, answer.Function) {
			continue
		}
		var made string
		if err := json.Unmarshal(answer.Result, &made); err == nil {
			secrets = append(secrets, made)
		}
	}
	return secrets
}

// VolatileFunctions returns the distinct names of the random or clock-dependent functions that were called.
func (a Answers) VolatileFunctions() (names []string) {
	for _, answer := range a.Volatile {
		names = append(names, answer.Function)
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

// Scalars returns the values that the user had supplied. All count as secret, since Helm does not
// record where each came from.
func (p *PreservedValues) Scalars() []string {
	if p == nil {
		return nil
	}
	supplied, _ := jsondoc.Document(p.Supplied)
	return redact.ScalarsOf(supplied)
}
