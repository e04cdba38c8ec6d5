package cli

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func allCommands(parent *cobra.Command) (commands []*cobra.Command) {
	for _, command := range parent.Commands() {
		if command.IsAvailableCommand() {
			commands = append(append(commands, command), allCommands(command)...)
		}
	}
	return commands
}

func TestEveryCommandHasExamplesThatParse(t *testing.T) {
	for _, command := range append(allCommands(newRootCommand()), newRootCommand()) {
		assert.NotEmpty(t, command.Example, command.CommandPath())
		for line := range strings.Lines(strings.ReplaceAll(command.Example, "\\\n", "")) {
			words := strings.Fields(line)
			if len(words) == 0 || words[0] != "sluice" {
				continue
			}
			if end := slices.IndexFunc(words, func(word string) bool { return word == "|" || word == ">" || word == "#" }); end >= 0 {
				words = words[:end]
			}
			called, args, err := newRootCommand().Find(words[1:])
			require.NoError(t, err, line)
			require.NoError(t, called.ParseFlags(args), line)
			assert.NoError(t, called.ValidateArgs(called.Flags().Args()), line)
		}
	}
}

// sharedFlags are listed once in the reference, for the commands that have them all.
func sharedFlags() map[string]*pflag.FlagSet {
	checkout, store := &cobra.Command{}, pflag.NewFlagSet("", pflag.ContinueOnError)
	new(checkoutFlags).register(checkout)
	new(storeFlags).register(store)
	return map[string]*pflag.FlagSet{"a checkout": checkout.Flags(), "the store": store}
}

func TestReferenceIsCurrent(t *testing.T) {
	const page, fence = "../../../docs/reference/cli.md", "\n```text\n%s\n```\n"
	groups, names := sharedFlags(), []string{"a checkout", "the store"}
	text := "# Command reference\n\nGenerated from the commands' help, by `go test ./cmd/sluice/cli -run Reference -update`.\n"
	for _, command := range allCommands(newRootCommand()) {
		text += fmt.Sprintf("\n## %s\n\n%s.\n", command.CommandPath(), command.Short)
		flags, remarks := command.LocalFlags(), ""
		for _, name := range names {
			whole := true
			groups[name].VisitAll(func(flag *pflag.Flag) { whole = whole && flags.Lookup(flag.Name) != nil })
			if whole {
				groups[name].VisitAll(func(flag *pflag.Flag) { flags.Lookup(flag.Name).Hidden = true })
				remarks += fmt.Sprintf("It takes the [flags for %s](#flags-for-%s).\n", name, strings.ReplaceAll(name, " ", "-"))
			}
		}
		parts := []string{command.UseLine(), command.Long, command.Example, strings.TrimRight(flags.FlagUsagesWrapped(120), "\n")}
		text += fmt.Sprintf(fence, strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), "\n\n"))
		if remarks != "" {
			text += "\n" + remarks
		}
	}
	for _, name := range names {
		text += "\n## Flags for " + name + "\n" + fmt.Sprintf(fence, strings.TrimRight(groups[name].FlagUsagesWrapped(120), "\n"))
	}
	if *update {
		require.NoError(t, os.WriteFile(page, []byte(text), 0o644))
	}
	require.Equal(t, read(t, page), text, "run this test with -update")
}
