package stages

import helmv2 "github.com/fluxcd/helm-controller/api/v2"

// Awaited reports whether health watches the release's objects: it is in sync,
// and the action that made it does not have disableWait.
func (r Released) Awaited(spec helmv2.HelmReleaseSpec) bool {
	release := helmv2.HelmRelease{Spec: spec}
	disabled := release.GetUpgrade().DisableWait
	if latest := r.Status.History.Latest(); latest != nil && latest.Version == 1 || r.Status.LastAttemptedReleaseAction == helmv2.ReleaseActionInstall {
		disabled = release.GetInstall().DisableWait
	}
	return r.Next == NextAtInterval && !disabled
}
