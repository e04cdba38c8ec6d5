package folder

import (
	"context"
	"errors"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/sluice-gitops/sluice/stages/kit/gitcommand"
)

// gitIgnored returns the untracked files and folders below dir that Git
// ignores. No commit will have them, so Flux would never see them.
//
// It asks git itself, since go-git reads neither sparse nor split indexes and
// matches patterns differently. Without git, nothing counts as ignored.
func gitIgnored(ctx context.Context, dir string) (map[string]bool, error) {
	git := gitcommand.Git{Dir: dir}
	prefix, err := git.Run(ctx, "rev-parse", "--show-prefix")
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
		_, err := git.Run(ctx, "check-ignore", "--quiet", "--no-index", "../"+filepath.Base(prefix))
		if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != 1 {
			return map[string]bool{}, err
		}
	}
	list, err := git.Run(ctx, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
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
