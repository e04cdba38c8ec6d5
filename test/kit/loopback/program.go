package loopback

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// Command prepares a program from $KUBEBUILDER_ASSETS or the PATH. It runs in
// home, with none of the user's environment, and cannot reach beyond loopback by HTTP.
func Command(ctx context.Context, home, program string, args ...string) (*exec.Cmd, error) {
	path, err := exec.LookPath(filepath.Join(os.Getenv("KUBEBUILDER_ASSETS"), program))
	if err != nil {
		path, err = exec.LookPath(program)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: make test installs it", err)
	}
	command := exec.CommandContext(ctx, path, args...)
	// Go uses no proxy for loopback, and nothing can listen on port 0.
	const nowhere = "http://127.0.0.1:0"
	command.Dir = home
	command.Env = []string{"HOME=" + home, "HTTP_PROXY=" + nowhere, "HTTPS_PROXY=" + nowhere}
	return command, nil
}
