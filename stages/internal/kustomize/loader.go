package kustomize

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"

	"sigs.k8s.io/kustomize/api/ifc"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
)

// loader is the file system that kustomize's generators and transformers get:
// the fetched tree and its remotes, and nothing else.
type loader struct {
	render *Render
	dir    string
}

func (r *Render) loader(l *level) loader { return loader{render: r, dir: l.Dir} }

// local resolves name within the source, or within the remote base that the loader is in.
func (l loader) local(name string) (string, error) {
	base, dir := filetree.SplitRemote(l.dir)
	resolved := path.Join(dir, name)
	switch {
	case name == "":
		return "", errors.New("the path is empty")
	case strings.Contains(name, "://"):
		return "", fmt.Errorf("%s is not a URL that kustomize can read here", redactURL(name))
	case path.IsAbs(name) || !fs.ValidPath(resolved):
		return "", fmt.Errorf("%s is outside %s", name, cmp.Or(base, "the source"))
	}
	return filetree.JoinRemote(base, resolved), nil
}

// file returns the path of a file that is to be loaded.
func (l loader) file(name string) (string, error) {
	if webURL.MatchString(name) {
		return pinned(l.render.tree.Remotes.Files, name)
	}
	resolved, err := l.local(name)
	if base, dir := filetree.SplitRemote(l.dir); err == nil && base != "" && dir != "." && !strings.HasPrefix(resolved, l.dir+"/") {
		return "", fmt.Errorf("%s is outside %s, and in a remote base a kustomization loads only files in or below its folder", name, dir)
	}
	return resolved, err
}

// folder returns the path of a base or a component.
func (l loader) folder(name string) (string, error) {
	if _, _, isRemote := parseBase(name); isRemote {
		return pinned(l.render.tree.Remotes.Bases, name)
	}
	return l.local(name)
}

// resource returns the path of an entry that can be a file or a base.
func (l loader) resource(name string) (string, error) {
	local, _ := l.local(name)
	isFileURL := webURL.MatchString(name) && l.render.tree.Remotes.Bases[name] == ""
	if isFileURL || l.render.tree.HasFile(local) {
		return l.file(name)
	}
	return l.folder(name)
}

func pinned(paths map[string]string, entry string) (string, error) {
	if found, ok := paths[entry]; ok {
		return found, nil
	}
	return "", fmt.Errorf("%s is remote, and %w", redactURL(entry), filetree.ErrNotPinned)
}

// join and folderOf are path.Join and path.Dir, for a path that can be in a remote base.
func join(dir, name string) string {
	base, within := filetree.SplitRemote(dir)
	return filetree.JoinRemote(base, path.Join(within, name))
}

func folderOf(file string) string { return join(file, "..") }

func (l loader) Load(name string) ([]byte, error) {
	resolved, err := l.file(name)
	if err != nil {
		return nil, err
	}
	return l.render.read(resolved)
}

// text returns the path and text of the YAML file name.
func (l loader) text(name string) (file, text string, err error) {
	file, err = l.file(name)
	if err != nil {
		return "", "", err
	}
	text, err = l.render.readText(file)
	return file, text, err
}

func (l loader) New(name string) (ifc.Loader, error) {
	dir, err := l.folder(name)
	return loader{render: l.render, dir: dir}, err
}

func (l loader) Root() string { return l.dir }

func (loader) Repo() string { return "" }

func (loader) Cleanup() error { return nil }

func (r *Render) read(file string) ([]byte, error) {
	stages.WorkOn(r.ctx, file)
	content, err := r.tree.Read(r.ctx, r.content, file)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		r.storeErr = fmt.Errorf("reading %s: %w", file, err)
	}
	return content, err
}

func (r *Render) readText(file string) (string, error) {
	content, err := r.read(file)
	if err != nil {
		return "", err
	}
	return filetree.Text(content)
}
