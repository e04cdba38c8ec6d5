package findings

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/internal/spelling"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
	"github.com/sluice-gitops/sluice/stages/kit/yamlpos"
)

const annotationMisspelt stages.Code = "annotation-misspelt"

// fluxKey is an annotation or label that steers Flux, and the values that it knows.
type fluxKey struct {
	key    string
	values []string
}

// accepts also accepts a value with a variable, which cannot be judged.
func (k fluxKey) accepts(value string) bool {
	isKnown := slices.ContainsFunc(k.values, func(known string) bool { return strings.EqualFold(known, value) })
	return k.values == nil || isKnown || len(provenance.VariablesIn(value)) > 0
}

func fluxKeys() []fluxKey {
	switches := []string{"disabled", "enabled"}
	return []fluxKey{
		{provenance.FluxGroup + "/ssa", []string{"Merge", "IfNotPresent", "Ignore", "Override"}},
		{provenance.FluxGroup + "/prune", switches},
		{provenance.FluxGroup + "/force", switches},
		{provenance.FluxGroup + "/reconcile", switches},
		{provenance.FluxGroup + "/substitute", switches},
		{provenance.FluxGroup + "/decrypt", switches},
		{"helm.toolkit.fluxcd.io/driftDetection", switches},
		{"reconcile.fluxcd.io/watch", switches},
		{key: "reconcile.fluxcd.io/requestedAt"},
	}
}

// misspelling returns a finding if a key or its value is nearly one of Flux's, and so does nothing.
func misspelling(key, value string) (Finding, bool) {
	finding := Finding{Code: annotationMisspelt, Severity: stages.Warning, Title: "a Flux annotation is misspelt"}
	if !strings.Contains(strings.ToLower(key), "flu") && !strings.Contains(key, "toolkit") {
		return finding, false
	}
	for _, known := range fluxKeys() {
		switch {
		case key == known.key && known.accepts(value):
			return finding, false
		case key == known.key:
			finding.Detail = fmt.Sprintf("%s does not know the value %q, and does nothing", key, value)
			finding.Fix = "use one of " + strings.Join(known.values, ", ")
			return finding, true
		case nearKey(key, known.key):
			finding.Detail = fmt.Sprintf("Flux does not know %s; it reads %s", key, known.key)
			finding.Fix = "write " + known.key
			return finding, true
		}
	}
	return finding, false
}

// nearKey allows a typo, and parts of the domain that are missing or out of order.
func nearKey(key, known string) bool {
	domain, name, _ := strings.Cut(strings.ToLower(key), "/")
	knownDomain, knownName, _ := strings.Cut(strings.ToLower(known), "/")
	if !spelling.Near(name, knownName) {
		return false
	}
	parts := strings.Split(knownDomain, ".")
	foreign := slices.ContainsFunc(strings.Split(domain, "."), func(part string) bool {
		return !slices.ContainsFunc(parts, func(known string) bool {
			return spelling.Near(part, known) || strings.HasPrefix(part, known[:min(len(known), 4)])
		})
	})
	return !foreign || spelling.Near(domain, knownDomain)
}

// findMisspeltIn reports an object's misspelt Flux annotations and labels.
func (a *analysis) findMisspeltIn(o *provenance.Object) {
	for field, pairs := range [...]map[string]string{o.Identity().Annotations, o.Identity().Labels} {
		for _, key := range slices.Sorted(maps.Keys(pairs)) {
			if finding, found := misspelling(key, pairs[key]); found {
				finding.Position = o.Position(jsondoc.JoinPointer("/metadata/"+[...]string{"annotations", "labels"}[field], key))
				a.add(o.Run(), finding)
			}
		}
	}
}

// findMisspeltInPatch checks the keys of a patch that matched nothing, since no object has them.
func (a *analysis) findMisspeltInPatch(patch *provenance.Patch) {
	if len(patch.Matched) > 0 {
		return
	}
	metadata, _ := yamlpos.Child(bodyOf(patch), "metadata")
	for _, field := range []string{"annotations", "labels"} {
		pairs, _ := yamlpos.Child(metadata, field)
		for i := 0; pairs != nil && i+1 < len(pairs.Content); i += 2 {
			if finding, found := misspelling(pairs.Content[i].Value, pairs.Content[i+1].Value); found {
				finding.Position = patch.Step().At
				if at := patch.Use().TextAt; at.Line > 0 {
					at.Line += pairs.Content[i].Line - 1
					finding.Position = at
				}
				a.add(patch.Run(), finding)
			}
		}
	}
}
