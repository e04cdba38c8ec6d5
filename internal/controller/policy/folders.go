package policy

import (
	"path"
	"slices"
	"strings"

	"github.com/sluice-gitops/sluice/internal/spelling"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
)

// FoldersMeantBy returns dir if the tree has it. Otherwise it returns the folders with a policy in or below them that dir may be a slip for.
func FoldersMeantBy(tree filetree.Tree, dir string) (meant []string) {
	dir = within(".", dir)
	if exists(tree, dir) {
		return []string{dir}
	}
	for _, file := range tree.Files {
		for folder := path.Dir(file.Path); file.HasPolicy && folder != "."; folder = path.Dir(folder) {
			if !slices.Contains(meant, folder) && isSlipFor(strings.Split(dir, "/"), strings.Split(folder, "/")) {
				meant = append(meant, folder)
			}
		}
	}
	return meant
}

// isSlipFor compares two paths by their elements. One may have a typo, or lack the other's leading folders.
func isSlipFor(written, actual []string) bool {
	if len(written) != len(actual) {
		common := min(len(written), len(actual))
		return slices.Equal(written[len(written)-common:], actual[len(actual)-common:])
	}
	return slices.EqualFunc(written, actual, func(a, b string) bool {
		isTypo := spelling.Near(a, b) && withoutDigits(a) != withoutDigits(b) // prod-2 is no typo for prod-1
		return a == b || isTypo
	})
}

func exists(tree filetree.Tree, name string) bool {
	for range tree.Below(name) {
		return true
	}
	_, isFile := tree.File(name)
	return isFile
}

// within joins two paths, and never leaves the tree.
func within(dir, name string) string { return path.Join(".", path.Join("/", dir, name)) }
