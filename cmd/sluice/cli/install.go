package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/internal/install"
)

func newInstallCommand() *cobra.Command {
	var fluxSources bool
	command := &cobra.Command{
		Use:   "install",
		Short: "Put the CRDs in the cluster of $KUBECONFIG",
		Long: `Install applies the CRDs of Kustomization, HelmRelease and their sources, and
waits until the cluster serves them. They are Flux's, with optional fields added:
existing CRDs are upgraded in place and keep their objects. It is safe to run again.`,
		Example: `  sluice install
  sluice install --flux-sources`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			_, cluster, err := connectCluster()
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

// connectCluster finds the cluster as kubectl does, or else uses the pod's own.
func connectCluster() (*rest.Config, client.Client, error) {
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(clientcmd.NewDefaultClientConfigLoadingRules(), nil).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, nil, errors.New("no cluster is configured: set $KUBECONFIG to a kubeconfig file")
	}
	if err != nil {
		return nil, nil, fmt.Errorf("reading the kubeconfig: %w", err)
	}
	config.QPS = -1 // the API server's own flow control knows better
	cluster, err := client.New(config, client.Options{})
	return config, cluster, err
}
