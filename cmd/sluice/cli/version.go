package cli

import (
	"runtime"

	"github.com/spf13/cobra"

	"github.com/sluice-gitops/sluice/cmd/sluice/cli/internal/output"
	"github.com/sluice-gitops/sluice/engine"
	"github.com/sluice-gitops/sluice/store"
)

// buildVersions are the versions that decide what a binary renders, and which logs it reads.
type buildVersions struct {
	Sluice    string `json:"sluice"`
	Kustomize string `json:"kustomize"`
	Go        string `json:"go"`
	Platform  string `json:"platform"`
	LogFormat int    `json:"logFormat"`
}

func newVersionCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "version",
		Short:   "Print the versions of sluice and of its kustomize, as each event records them",
		Example: "  sluice version -o json",
		Args:    cobra.NoArgs,
	}
	format := outputFlag(command, output.Text, output.JSON)
	command.RunE = func(command *cobra.Command, _ []string) error {
		out := newConsole(command).Stdout
		writer := engine.ThisWriter()
		v := buildVersions{writer.Sluice, writer.Kustomize, runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH, store.Format}
		if *format == output.JSON {
			return out.JSON(v)
		}
		out.Linef("sluice %s (kustomize/api %s, log format %d, %s, %s)", v.Sluice, v.Kustomize, v.LogFormat, v.Go, v.Platform)
		return out.Err()
	}
	return command
}
