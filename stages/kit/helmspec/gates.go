package helmspec

import (
	"cmp"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
)

// Gates are the feature gates of helm-controller that change what a release does.
type Gates struct {
	// Helm3Defaults is UseHelm3Defaults.
	Helm3Defaults bool `json:"helm3Defaults,omitempty"`
	// RetryOnFailure is DefaultToRetryOnFailure.
	RetryOnFailure bool `json:"retryOnFailure,omitempty"`
	// NoDigestTracking is DisableChartDigestTracking: an OCI artifact's digest stays out of the chart's version.
	NoDigestTracking bool `json:"noDigestTracking,omitempty"`
}

// Defaulted returns a copy of spec in which the gates have filled the fields that it leaves open.
func (g Gates) Defaulted(spec helmv2.HelmReleaseSpec) helmv2.HelmReleaseSpec {
	install := *cmp.Or(spec.Install, &helmv2.Install{})
	upgrade := *cmp.Or(spec.Upgrade, &helmv2.Upgrade{})
	if g.Helm3Defaults {
		spec.PostRenderStrategy = cmp.Or(spec.PostRenderStrategy, helmv2.PostRenderStrategyNoHooks)
		spec.WaitStrategy = cmp.Or(spec.WaitStrategy, &helmv2.WaitStrategy{Name: helmv2.WaitStrategyLegacy})
		install.ServerSideApply = cmp.Or(install.ServerSideApply, new(false))
		spec.Install = &install
	}
	if g.RetryOnFailure {
		retry := string(helmv2.ActionStrategyRetryOnFailure)
		install.Strategy = cmp.Or(install.Strategy, &helmv2.InstallStrategy{Name: retry})
		upgrade.Strategy = cmp.Or(upgrade.Strategy, &helmv2.UpgradeStrategy{Name: retry})
		spec.Install = &install
		spec.Upgrade = &upgrade
	}
	return spec
}
