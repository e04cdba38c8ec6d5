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

// isSlipFor compares two paths by their elements. Each may be misspelt, and one path may lack any but the last of the other's.
func isSlipFor(written, actual []string) bool {
	shorter := written
	longer := actual
	if len(written) > len(actual) {
		shorter = actual
		longer = written
	}
	if !isAlike(shorter[len(shorter)-1], longer[len(longer)-1]) {
		return false
	}
	missing := shorter[:len(shorter)-1]
	for _, element := range longer[:len(longer)-1] {
		if len(missing) > 0 && isAlike(missing[0], element) {
			missing = missing[1:]
		}
	}
	return len(missing) == 0
}

// isAlike reports whether two names are equal but for a typo or a plural's ending.
func isAlike(a, b string) bool {
	if withoutDigits(a) == withoutDigits(b) { // prod-2 is no typo for prod-1
		return a == b
	}
	return spelling.Near(a, b) || spelling.Near(singular(a), singular(b))
}

func singular(name string) string {
	if stem, found := strings.CutSuffix(name, "ies"); found {
		return stem + "y"
	}
	return name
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
