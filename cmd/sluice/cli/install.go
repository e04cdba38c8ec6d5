package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/sluice-gitops/sluice/cmd/sluice/cli/internal/kube"
	"github.com/sluice-gitops/sluice/internal/install"
)

func newInstallCommand() *cobra.Command {
	var fluxSources bool
	command := &cobra.Command{
		Use:   "install",
		Short: "Install or upgrade the CRDs in the cluster of $KUBECONFIG",
		Long: `Install applies the CRDs of Kustomization, HelmRelease, their sources and Fleet,
and waits until the cluster serves them. Except for Fleet, they are Flux's, with
optional fields added: existing CRDs are upgraded in place and keep their objects.
It is safe to run again.`,
		Example: `  sluice install
  sluice install --flux-sources`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			_, cluster, err := kube.Connect()
			if err != nil {
				return err
			}
			names, err := install.CRDs(command.Context(), cluster, fluxSources)
			for _, name := range names {
				fmt.Fprintln(command.OutOrStdout(), name, "installed")
			}
			return err
		},
	}
	command.Flags().BoolVar(&fluxSources, "flux-sources", false, "leave the CRDs of the sources to Flux")
	return command
}
