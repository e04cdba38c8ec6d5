// Package gitcommand runs the user's git in a checkout. go-git reads neither partial and shared clones, nor sparse and split indexes.
package gitcommand

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
)

// Git runs git in one folder.
type Git struct {
	Dir string
	// Env is added to this process's environment.
	Env []string
}

// Run returns what git prints. Its error has git's message, and wraps an [exec.ExitError].
func (g Git) Run(ctx context.Context, args ...string) (string, error) {
	// fsmonitor names a program, which a checkout must not get to run.
	command := exec.CommandContext(ctx, "git", append([]string{"-c", "core.fsmonitor=false"}, args...)...)
	command.Dir = g.Dir
	command.Env = slices.Concat(slices.DeleteFunc(os.Environ(), namesRepository), g.Env, []string{"LC_ALL=C"})
	output, err := command.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return "", fmt.Errorf("%s (%w)", bytes.TrimSpace(exit.Stderr), err)
	}
	return string(output), err
}

// namesRepository reports whether an environment variable ties git to one repository. Git sets these for a hook.
func namesRepository(variable string) bool {
	name, _, _ := strings.Cut(variable, "=")
	return slices.Contains([]string{"GIT_DIR", "GIT_COMMON_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"}, name)
}
