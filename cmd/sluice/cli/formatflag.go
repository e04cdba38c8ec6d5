package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sluice-gitops/sluice/cmd/sluice/cli/internal/output"
)

// formatFlag is --output.
type formatFlag struct {
	value   output.Format
	allowed []string
}

// outputFlag adds --output to command, and returns where its value goes. The first format is the default.
func outputFlag(command *cobra.Command, formats ...output.Format) *output.Format {
	f := &formatFlag{value: formats[0]}
	for _, format := range formats {
		f.allowed = append(f.allowed, string(format))
	}
	command.Flags().VarP(f, "output", "o", "one of "+strings.Join(f.allowed, ", "))
	// This fails only for a flag that is missing or already has a completion.
	_ = command.RegisterFlagCompletionFunc("output", cobra.FixedCompletions(f.allowed, cobra.ShellCompDirectiveNoFileComp))
	return &f.value
}

func (f *formatFlag) Set(value string) error {
	if !slices.Contains(f.allowed, value) {
		return fmt.Errorf("want one of %s", strings.Join(f.allowed, ", "))
	}
	f.value = output.Format(value)
	return nil
}

func (f *formatFlag) String() string { return string(f.value) }

func (f *formatFlag) Type() string { return "format" }
