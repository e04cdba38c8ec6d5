package fluxflags

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/sluice-gitops/sluice/internal/spelling"
	"github.com/sluice-gitops/sluice/stages/kit/helmspec"
)

// The gates that other packages name.
const (
	StrictSubstitutionsGate = "StrictPostBuildSubstitutions"
	WorkloadIdentityGate    = "ObjectLevelWorkloadIdentity"
)

// Gates is the value of --feature-gates. The zero value has Flux's defaults.
type Gates struct {
	LenientVariables  bool
	WorkloadIdentity  bool
	AdditiveReadyExpr bool
	Helm              helmspec.Gates
	// Ignored are the gates that were given, and have no effect.
	Ignored []Setting
}

func (g *Gates) implemented() map[string]func(on bool) {
	return map[string]func(on bool){
		StrictSubstitutionsGate:      func(on bool) { g.LenientVariables = !on },
		WorkloadIdentityGate:         func(on bool) { g.WorkloadIdentity = on },
		"AdditiveCELDependencyCheck": func(on bool) { g.AdditiveReadyExpr = on },
		"UseHelm3Defaults":           func(on bool) { g.Helm.Helm3Defaults = on },
		"DefaultToRetryOnFailure":    func(on bool) { g.Helm.RetryOnFailure = on },
		"DisableChartDigestTracking": func(on bool) { g.Helm.NoDigestTracking = on },
	}
}

// ForeignGates returns the gates that Sluice accepts and does not implement.
func ForeignGates() (gates []Setting) {
	add := func(why string, names ...string) {
		for _, name := range names {
			gates = append(gates, Setting{Name: name, IsBool: true, Why: why})
		}
	}
	add("Flux 2.9 ignores it too", "AdoptLegacyReleases", "CorrectDrift", "DetectDrift")
	add("Sluice has its own caches and watches", "CacheSecretsAndConfigMaps", "DirectSourceFetch", "DisableConfigWatchers", "DisableStatusPollerCache")
	add("a new revision always cancels a health check, and never a Helm action", "CancelHealthCheckOnNewRevision")
	add("a health check fails as soon as an object has failed, and the run is retried", "DisableFailFastBehavior")
	add("Events name objects without their API group", "GroupChangeLog")
	add("an apply that needs a migration of managed fields fails, and says so", "MigrateAPIVersion")
	add(boundedMemory, "OOMWatch")
	return append(gates,
		Setting{Name: "ExternalArtifact", IsBool: true, Refused: new(false), Why: "an ExternalArtifact can always be a source, so restrict them with RBAC"},
		Setting{Name: "AllowDNSLookups", IsBool: true, Refused: new(true), Why: "a chart's getHostByName always gives an empty text"},
	)
}

// Set takes a list such as "A=true,B=false".
func (g *Gates) Set(list string) error {
	for pair := range strings.SplitSeq(list, ",") {
		name, value, _ := strings.Cut(pair, "=")
		if strings.TrimSpace(pair) == "" {
			continue
		}
		if err := g.setOne(strings.TrimSpace(name), strings.TrimSpace(value)); err != nil {
			return err
		}
	}
	return nil
}

func (g *Gates) setOne(name, value string) error {
	if gate, found := Find(ForeignGates(), name); found {
		g.Ignored = append(g.Ignored, gate)
		return gate.Check(value)
	}
	set, found := g.implemented()[name]
	if !found {
		return g.unknown(name)
	}
	on, err := strconv.ParseBool(value)
	if err != nil {
		return fmt.Errorf("%s must be true or false, not %q", name, value)
	}
	set(on)
	return nil
}

func (g *Gates) unknown(name string) error {
	known := slices.Sorted(maps.Keys(g.implemented()))
	for _, gate := range ForeignGates() {
		known = append(known, gate.Name)
	}
	if meant := spelling.Nearest(name, known); meant != "" {
		return fmt.Errorf("unknown feature gate %q: did you mean %s?", name, meant)
	}
	return fmt.Errorf("unknown feature gate %q: Flux 2.9 does not have it either", name)
}

// String lists the gates that differ from their defaults, as Set takes them.
func (g *Gates) String() string {
	var pairs []string
	for name, differs := range map[string]bool{
		StrictSubstitutionsGate + "=false": g.LenientVariables,
		WorkloadIdentityGate + "=true":     g.WorkloadIdentity,
		"AdditiveCELDependencyCheck=true":  g.AdditiveReadyExpr,
		"UseHelm3Defaults=true":            g.Helm.Helm3Defaults,
		"DefaultToRetryOnFailure=true":     g.Helm.RetryOnFailure,
		"DisableChartDigestTracking=true":  g.Helm.NoDigestTracking,
	} {
		if differs {
			pairs = append(pairs, name)
		}
	}
	slices.Sort(pairs)
	return strings.Join(pairs, ",")
}

// Type implements pflag's Value.
func (g *Gates) Type() string { return "gate=bool" }
