package cli

import (
	"cmp"
	"fmt"

	"github.com/spf13/pflag"
	helmaction "helm.sh/helm/v4/pkg/action"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"

	"github.com/sluice-gitops/sluice/internal/preview"
)

// chartFlags say whether a checkout's HelmReleases are rendered, and for what cluster.
type chartFlags struct {
	enabled     bool
	kubeVersion string
	apiVersions []string
}

func (f *chartFlags) register(flags *pflag.FlagSet) {
	flags.BoolVar(&f.enabled, "charts", false, "also render the charts of HelmReleases")
	flags.StringVar(&f.kubeVersion, "kube-version", "", "the Kubernetes `VERSION` that charts see, and that objects are checked for (default: that of Sluice's client)")
	flags.StringSliceVar(&f.apiVersions, "api-versions", nil, "a `LIST` of group/version or group/version/Kind that charts see besides the built-in groups; repeatable")
}

func (f *chartFlags) apply(options *preview.Options) error {
	if err := checkKubeVersion(f.kubeVersion); err != nil {
		return usagef("--kube-version %w", err)
	}
	options.Charts = f.enabled
	options.KubeVersion = f.kubeVersion
	options.APIVersions = f.apiVersions
	return nil
}

func checkKubeVersion(written string) error {
	if _, err := version.ParseGeneric(written); err != nil && written != "" {
		return fmt.Errorf("%s: want a version such as 1.34.0", written)
	}
	return nil
}

// discover adds the cluster's API versions, and takes its Kubernetes version unless the flag is given.
func (f *chartFlags) discover(config *rest.Config) error {
	if !f.enabled {
		return nil
	}
	server, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return err
	}
	running, err := server.ServerVersion()
	if err != nil {
		return err
	}
	served, err := helmaction.GetVersionSet(server)
	f.kubeVersion = cmp.Or(f.kubeVersion, running.GitVersion)
	f.apiVersions = append(f.apiVersions, served...)
	return err
}
