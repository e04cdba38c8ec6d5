package policy

import (
	"slices"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"

	"github.com/sluice-gitops/sluice/stages/kit/helmspec"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

// HooksRun returns the hooks among a release's objects that its next install or upgrade runs. A hook such as
// a migration acts on the cluster each time, so that run is a change even if all objects stay the same.
func HooksRun(objects kubeobj.Objects, spec helmv2.HelmReleaseSpec, forecast helmspec.Forecast) (hooks kubeobj.Objects) {
	release := helmv2.HelmRelease{Spec: spec}
	var events []string
	switch {
	case !forecast.Due:
		return nil
	case forecast.Upgrade && !release.GetUpgrade().DisableHooks:
		events = []string{"pre-upgrade", "post-upgrade"}
	case !forecast.Upgrade && !release.GetInstall().DisableHooks:
		events = []string{"pre-install", "post-install"}
	}
	if len(forecast.Uninstalled) > 0 && !release.GetUninstall().DisableHooks {
		events = append(events, "pre-delete", "post-delete")
	}
	if release.GetTest().Enable {
		events = append(events, "test", "test-success")
	}
	isDue := func(event string) bool { return slices.Contains(events, strings.ToLower(strings.TrimSpace(event))) }
	for _, object := range objects {
		if slices.ContainsFunc(strings.Split(object.GetAnnotations()[helmspec.HookAnnotation], ","), isDue) {
			hooks = append(hooks, object)
		}
	}
	return hooks
}
