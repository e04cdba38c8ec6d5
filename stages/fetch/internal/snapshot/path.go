package snapshot

import (
	"path"
	"slices"
	"strings"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"

	"github.com/sluice-gitops/sluice/stages/fetch/internal/failure"
)

// CleanPath cleans the name of an archive's entry or a bucket's object, and refuses a name that leaves the source.
func CleanPath(name string) (string, error) {
	if path.IsAbs(name) || slices.Contains(strings.FieldsFunc(name, func(r rune) bool { return r == '/' || r == '\\' }), "..") {
		return "", failure.Newf(sourcev1.InvalidPathReason, "%q is a path outside the source", name)
	}
	return path.Clean(name), nil
}

// GitFolder is the name of Git's own folder, which is a file in a linked work tree. It is never a part of a source.
const GitFolder = ".git"

// Confine cleans a path as Flux does: ".." stops at the root.
func Confine(name string) string { return path.Join(".", path.Clean("/"+name)) }
