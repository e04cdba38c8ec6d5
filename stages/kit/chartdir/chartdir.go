// Package chartdir reads a chart's folder in a source's tree as helm package does.
package chartdir

import (
	"bytes"
	"context"
	"io/fs"
	"path"
	"strings"

	"helm.sh/helm/v4/pkg/ignore"

	"github.com/sluice-gitops/sluice/stages/kit/filetree"
)

// IgnoreError is a .helmignore file that Helm refuses.
type IgnoreError struct {
	File string
	Err  error
}

func (e *IgnoreError) Error() string { return e.File + ": " + e.Err.Error() }

func (e *IgnoreError) Unwrap() error { return e.Err }

// Files returns what .helmignore leaves of a chart's folder, with paths within that folder.
func Files(ctx context.Context, content filetree.Content, tree filetree.Tree, dir string) (files []filetree.File, _ error) {
	rules, err := readRules(ctx, content, tree, path.Join(dir, ignore.HelmIgnore))
	if err != nil {
		return nil, err
	}
	for file := range tree.Below(dir) {
		file.Path = strings.TrimPrefix(file.Path, dir+"/")
		if !ignores(rules, file.Path) {
			files = append(files, file)
		}
	}
	return files, nil
}

func readRules(ctx context.Context, content filetree.Content, tree filetree.Tree, name string) (*ignore.Rules, error) {
	rules := ignore.Empty()
	if tree.HasFile(name) {
		text, err := tree.Read(ctx, content, name)
		if err != nil {
			return nil, err
		}
		rules, err = ignore.Parse(bytes.NewReader(text))
		if err != nil {
			return nil, &IgnoreError{File: name, Err: err}
		}
	}
	rules.AddDefaults()
	return rules, nil
}

// ignores reports whether the rules leave out a file, or a folder above it.
func ignores(rules *ignore.Rules, name string) bool {
	for kind := (fileKind{}); name != "."; name, kind = path.Dir(name), (fileKind{folder: true}) {
		if rules.Ignore(name, kind) {
			return true
		}
	}
	return false
}

// fileKind implements the one method of [fs.FileInfo] that Helm's ignore rules call.
type fileKind struct {
	fs.FileInfo
	folder bool
}

func (k fileKind) IsDir() bool { return k.folder }
