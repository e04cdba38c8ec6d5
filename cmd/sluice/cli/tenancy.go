package cli

import (
	"github.com/spf13/pflag"
)

// tenancyFlags are Flux's flags for a cluster that several teams share.
type tenancyFlags struct {
	defaultServiceAccount string
	noCrossNamespaceRefs  bool
	noRemoteBases         bool
}

func (f *tenancyFlags) register(flags *pflag.FlagSet) {
	flags.StringVar(&f.defaultServiceAccount, "default-service-account", "", "impersonate the ServiceAccount `NAME` of its namespace for a Kustomization or HelmRelease that names none")
	flags.BoolVar(&f.noCrossNamespaceRefs, "no-cross-namespace-refs", false, "refuse a Kustomization or HelmRelease whose source is in another namespace")
	flags.BoolVar(&f.noRemoteBases, "no-remote-bases", false, "refuse kustomize's remote bases and files by URL")
}
