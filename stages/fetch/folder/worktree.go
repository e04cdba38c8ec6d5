package folder

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// gitIgnored returns the untracked files and folders below dir that Git
// ignores. No commit will have them, so Flux would never see them.
//
// It asks git itself, since go-git reads neither sparse nor split indexes and
// matches patterns differently. Without git, nothing counts as ignored.
func gitIgnored(ctx context.Context, dir string) (map[string]bool, error) {
	prefix, err := runGit(ctx, dir, "rev-parse", "--show-prefix")
	// git exits with 128 for every fatal error, so only the text tells this one apart.
	outsideRepository := err != nil && strings.Contains(err.Error(), "not a git repository")
	if outsideRepository || errors.Is(err, exec.ErrNotFound) {
		return map[string]bool{}, nil
	}
	if err != nil {
		return nil, err
	}
	prefix = strings.TrimSuffix(prefix, "\n")
	if prefix != "" {
		// If the folder itself is ignored, it is not a part of the repository, whose rules then do not apply.
		_, err := runGit(ctx, dir, "check-ignore", "--quiet", "--no-index", "../"+filepath.Base(prefix))
		if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != 1 {
			return map[string]bool{}, err
		}
	}
	list, err := runGit(ctx, dir, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
	if err != nil {
		return nil, err
	}
	ignored := map[string]bool{}
	for path := range strings.SplitSeq(list, "\x00") {
		ignored[strings.TrimSuffix(path, "/")] = true
	}
	delete(ignored, ".") // listed beside its files when all of them are ignored
	return ignored, nil
}

func runGit(ctx context.Context, dir string, args ...string) (string, error) {
	// fsmonitor names a program, which a checkout must not get to run.
	command := exec.CommandContext(ctx, "git", append([]string{"-c", "core.fsmonitor=false"}, args...)...)
	command.Dir = dir
	command.Env = append(slices.DeleteFunc(os.Environ(), namesRepository), "LC_ALL=C")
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
