package cli

import (
	"cmp"

	"github.com/spf13/pflag"

	"github.com/sluice-gitops/sluice/cmd/sluice/cli/internal/workers"
	"github.com/sluice-gitops/sluice/internal/fluxflags"
	"github.com/sluice-gitops/sluice/stages/kit/cloud"
)

const sourceAccountFlag = "default-source-service-account"

// identityFlags say as whom objects log in to clouds.
type identityFlags struct {
	sourceAccount     string
	decryptionAccount string
	kubeConfigAccount string
	ownForKubeConfig  bool

	flags *pflag.FlagSet
}

func (f *identityFlags) register(flags *pflag.FlagSet) {
	f.flags = flags
	flags.StringVar(&f.sourceAccount, sourceAccountFlag, "", "log in to a cloud as the ServiceAccount `NAME` for a source that names none, or with \"\" as this process "+
		"(default: with "+fluxflags.WorkloadIdentityGate+", that of --default-service-account)")
	flags.StringVar(&f.decryptionAccount, "default-decryption-service-account", "", "log in to key services as the ServiceAccount `NAME` if spec.decryption names none")
	flags.StringVar(&f.kubeConfigAccount, "default-kubeconfig-service-account", "", "log in to a remote cluster as the ServiceAccount `NAME` if its ConfigMap names none")
	flags.BoolVar(&f.ownForKubeConfig, "kubeconfig-own-identity", false, "let every spec.kubeConfig.configMapRef use this process's own cloud identity, at an address of its choice")
}

// rules takes the value of --default-service-account, which in Flux's source-controller means a source's identity.
func (f *identityFlags) rules(gates fluxflags.Gates, defaultAccount string) (workers.Identities, error) {
	accounts := gates.WorkloadIdentity
	if !accounts && cmp.Or(f.sourceAccount, f.decryptionAccount, f.kubeConfigAccount) != "" {
		return workers.Identities{}, usagef("a default ServiceAccount for sources, decryption or kubeconfigs needs --feature-gates=%s=true", fluxflags.WorkloadIdentityGate)
	}
	sourceAccount := f.sourceAccount
	if accounts && !f.flags.Changed(sourceAccountFlag) {
		sourceAccount = defaultAccount
	}
	return workers.Identities{
		Sources:    cloud.Rule{Accounts: accounts, DefaultAccount: sourceAccount, OwnIdentity: true},
		Decryption: cloud.Rule{Accounts: accounts, DefaultAccount: f.decryptionAccount},
		KubeConfig: cloud.Rule{Accounts: accounts, DefaultAccount: f.kubeConfigAccount, OwnIdentity: f.ownForKubeConfig, OwnIdentityFlag: "--kubeconfig-own-identity"},
	}, nil
}
