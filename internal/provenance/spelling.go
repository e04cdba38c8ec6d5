package provenance

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
	"github.com/sluice-gitops/sluice/stages/kit/yamlpos"
)

const fluxGroup = "kustomize.toolkit.fluxcd.io"

// fluxKey is an annotation or label that steers Flux, and the values that it knows.
type fluxKey struct {
	key    string
	values []string
}

func fluxKeys() []fluxKey {
	switches := []string{"disabled", "enabled"}
	return []fluxKey{
		{fluxGroup + "/ssa", []string{"Merge", "IfNotPresent", "Ignore", "Override"}},
		{fluxGroup + "/prune", switches},
		{fluxGroup + "/force", switches},
		{fluxGroup + "/reconcile", switches},
		{fluxGroup + "/substitute", switches},
		{fluxGroup + "/decrypt", switches},
		{"helm.toolkit.fluxcd.io/driftDetection", switches},
		{"reconcile.fluxcd.io/watch", switches},
		{key: "reconcile.fluxcd.io/requestedAt"},
	}
}

// misspelling returns a finding if a key or its value is nearly one of Flux's, and so does nothing.
func misspelling(key, value string) (Finding, bool) {
	finding := Finding{Code: stages.AnnotationMisspelt, Severity: stages.Warning, Title: "a Flux annotation is misspelt"}
	if !strings.Contains(strings.ToLower(key), "flu") && !strings.Contains(key, "toolkit") {
		return finding, false
	}
	for _, known := range fluxKeys() {
		sameValue := func(v string) bool { return strings.EqualFold(v, value) }
		switch {
		case key == known.key && (known.values == nil || slices.ContainsFunc(known.values, sameValue) || len(variablesIn(value)) > 0):
			return finding, false
		case key == known.key:
			finding.Detail = fmt.Sprintf("%s does not know the value %q, and does nothing", key, value)
			finding.Fix = "use one of " + strings.Join(known.values, ", ")
			return finding, true
		case nearKey(key, known.key):
			finding.Detail, finding.Fix = fmt.Sprintf("%s means nothing to Flux, which reads %s", key, known.key), "write "+known.key
			return finding, true
		}
	}
	return finding, false
}

// nearKey allows a slip of the pen, and parts of the domain that are missing or out of order.
func nearKey(key, known string) bool {
	domain, name, _ := strings.Cut(strings.ToLower(key), "/")
	knownDomain, knownName, _ := strings.Cut(strings.ToLower(known), "/")
	if !nearSpelling(name, knownName) {
		return false
	}
	parts := strings.Split(knownDomain, ".")
	foreign := slices.ContainsFunc(strings.Split(domain, "."), func(part string) bool {
		return !slices.ContainsFunc(parts, func(known string) bool {
			return nearSpelling(part, known) || strings.HasPrefix(part, known[:min(len(known), 4)])
		})
	})
	return !foreign || nearSpelling(domain, knownDomain)
}

func (a *analysis) findMisspeltIn(o *Object) {
	for field, pairs := range [...]map[string]string{o.last().annotations, o.last().labels} {
		for _, key := range sortedKeys(pairs) {
			if finding, found := misspelling(key, pairs[key]); found {
				finding.Position = o.Written(jsondoc.JoinPointer("/metadata/"+[...]string{"annotations", "labels"}[field], key))
				a.add(o.run, finding)
			}
		}
	}
}

// findMisspeltInPatch covers a patch that landed nowhere, so that no object shows its keys.
func (a *analysis) findMisspeltInPatch(patch *Patch) {
	if len(patch.Matched) > 0 {
		return
	}
	metadata, _ := yamlpos.Child(patch.body(), "metadata")
	for _, field := range []string{"annotations", "labels"} {
		pairs, _ := yamlpos.Child(metadata, field)
		for i := 0; pairs != nil && i+1 < len(pairs.Content); i += 2 {
			if finding, found := misspelling(pairs.Content[i].Value, pairs.Content[i+1].Value); found {
				finding.Position = cmp.Or(spot{start: patch.use().TextAt}.position(pairs.Content[i].Line), patch.step().At)
				a.add(patch.run, finding)
			}
		}
	}
}
