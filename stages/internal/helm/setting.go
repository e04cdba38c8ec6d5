package helm

import (
	"cmp"
	"fmt"
	"slices"

	"helm.sh/helm/v4/pkg/chart/common"

	"github.com/sluice-gitops/sluice/stages/kit/helmspec"
)

// Offline returns the setting of helm template: a first install, in a cluster that has the built-in groups.
func Offline(release helmspec.Release) helmspec.Setting {
	return helmspec.Setting{
		KubeVersion: cmp.Or(release.KubeVersion, helmspec.DefaultKubeVersion),
		APIVersions: slices.Concat(common.DefaultVersionSet, release.APIVersions),
		Revision:    1,
	}
}

// ThisVersion returns the version of the Helm SDK in this program.
func ThisVersion() helmspec.HelmVersion {
	build := common.DefaultCapabilities.HelmVersion
	return helmspec.HelmVersion{Version: build.Version, GoVersion: build.GoVersion, KubeClientVersion: build.KubeClientVersion}
}

// Capabilities returns .Capabilities for a setting.
func Capabilities(setting helmspec.Setting) (*common.Capabilities, error) {
	version, err := common.ParseKubeVersion(setting.KubeVersion)
	if err != nil {
		return nil, fmt.Errorf("%q is not a Kubernetes version", setting.KubeVersion)
	}
	capabilities := &common.Capabilities{KubeVersion: *version, APIVersions: setting.APIVersions}
	build := &capabilities.HelmVersion
	build.Version = setting.Helm.Version
	build.GoVersion = setting.Helm.GoVersion
	build.KubeClientVersion = setting.Helm.KubeClientVersion
	return capabilities, nil
}
