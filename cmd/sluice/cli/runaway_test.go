package cli

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/test/kit/runaway"
)

// Each input must meet its own limit. One that reached the cap on memory first would fail with another message.
func TestRunawayInputsAreRefused(t *testing.T) {
	for _, input := range runaway.Inputs() {
		t.Run(input.Name, func(t *testing.T) {
			command := exec.CommandContext(t.Context(), "sluice", "render", runaway.Path, "--charts", "--offline", "--render-memory", "400Mi")
			command.Dir = t.TempDir()
			require.NoError(t, input.Files.Write(command.Dir))
			_, err := command.Output()
			var exit *exec.ExitError
			require.ErrorAs(t, err, &exit)
			require.Regexp(t, input.Refusal, string(exit.Stderr))
			require.Less(t, len(exit.Stderr), 1024)
		})
	}
}
