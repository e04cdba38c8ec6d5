package cli

import (
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/sluice-gitops/sluice/cmd/sluice/cli/internal/kube"
	"github.com/sluice-gitops/sluice/cmd/sluice/cli/internal/server"
	"github.com/sluice-gitops/sluice/internal/install"
)

// installFlags are the flags of sluice install.
type installFlags struct {
	export       bool
	installation install.Installation
}

func newInstallCommand() *cobra.Command {
	var flags installFlags
	command := &cobra.Command{
		Use:   "install [--export -- FLAG...]",
		Short: "Install or upgrade the CRDs in the cluster of $KUBECONFIG, or print a whole installation",
		Long: `Install applies the CRDs of Kustomization, HelmRelease, their sources and Fleet,
and waits until the cluster serves them. Except for Fleet, they are Flux's, with
optional fields added: existing CRDs are upgraded in place and keep their objects.
It is safe to run again.

With --export it needs no cluster, and prints the CRDs and Sluice in one pod.
The flags after -- are for serve.`,
		Example: `  sluice install
  sluice install --flux-sources
  sluice install --export --image registry.example.com/sluice:v1 -- --helm`,
		RunE: func(command *cobra.Command, args []string) error {
			if flags.export {
				return flags.print(command.OutOrStdout(), args)
			}
			if len(args) > 0 || slices.ContainsFunc([]string{"image", "crds", "flux-namespace", "flux-policy"}, command.Flags().Changed) {
				return usagef("without --export, install takes only --flux-sources")
			}
			_, cluster, err := kube.Connect()
			if err != nil {
				return err
			}
			names, err := install.CRDs(command.Context(), cluster, flags.installation.FluxSources)
			for _, name := range names {
				fmt.Fprintln(command.OutOrStdout(), name, "installed")
			}
			return err
		},
	}
	flags.register(command.Flags())
	return command
}

func (f *installFlags) register(flags *pflag.FlagSet) {
	installation := &f.installation
	flags.BoolVar(&installation.FluxSources, "flux-sources", false, "leave the CRDs of the sources to Flux")
	flags.BoolVar(&f.export, "export", false, "print a whole installation as YAML, and apply nothing")
	flags.StringVar(&installation.Image, "image", "", "with --export, run `IMAGE`")
	flags.BoolVar(&installation.CRDs, "crds", true, "with --export, include the CRDs")
	flags.StringVar(&installation.FluxNamespace, "flux-namespace", install.FluxNamespace, "with --export, let the pods in `NAMESPACE` download artifacts")
	flags.BoolVar(&installation.FluxPolicy, "flux-policy", false, "with --export, add to Flux's network policies one that lets Sluice post events and download artifacts")
}

func (f *installFlags) print(out io.Writer, args []string) error {
	installation := f.installation
	if installation.Image == "" {
		return usagef("--export needs --image, since no image is published")
	}
	if len(validation.IsDNS1123Label(installation.FluxNamespace)) > 0 {
		return usagef("--flux-namespace: %q is no name of a namespace", installation.FluxNamespace)
	}
	options, err := parseExportedArgs(args)
	if err != nil {
		return err
	}
	installation.Args = args
	if options.Controller.Scope.FluxSources {
		installation.FluxSources = true
	} else if installation.FluxSources {
		installation.Args = append(installation.Args, "--flux-sources")
	}
	text, err := installation.Export()
	if err == nil {
		_, err = out.Write(text)
	}
	return err
}

// parseExportedArgs checks the arguments of serve, so that a mistake shows here and not in a pod that restarts.
func parseExportedArgs(args []string) (server.Options, error) {
	var serve serveFlags
	parser := pflag.NewFlagSet("serve", pflag.ContinueOnError)
	parser.SetOutput(io.Discard)
	serve.register(parser)
	if err := parser.Parse(args); err != nil {
		return server.Options{}, usagef("the flags for serve: %w", err)
	}
	if parser.NArg() > 0 {
		return server.Options{}, usagef("serve takes no argument, but got %s", parser.Arg(0))
	}
	for _, name := range []string{"data-dir", "nats", "stages", "plugins", "listen", "storage-addr", "storage-adv-addr", "webhook-addr"} {
		if parser.Changed(name) {
			return server.Options{}, usagef("--%s must fit the installation's volumes, ports and Service: leave it out, or patch an overlay", name)
		}
	}
	if _, err := serve.logLevel.logger(io.Discard); err != nil {
		return server.Options{}, err
	}
	return serve.serverOptions()
}
