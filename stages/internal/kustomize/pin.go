package kustomize

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"

	"github.com/fluxcd/pkg/apis/meta"
	"sigs.k8s.io/kustomize/api/provider"
	"sigs.k8s.io/kustomize/api/resmap"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
)

// MaxRemotes bounds the repositories and files by URL of one run.
const MaxRemotes = 256

// Network fetches for a [Scout]. A name is as [filetree.Remotes] describes it, and
// an error is a [stages.Failure] if trying again will not mend it.
type Network interface {
	Download(ctx context.Context, url string) (Download, error)
	Clone(ctx context.Context, repository Repository) (name string, pin filetree.Artifact, err error)
}

// Download is a file by URL.
type Download struct {
	Name    string
	Content []byte
	// IsPage marks HTML, which is what a forge shows at a repository's URL.
	IsPage bool
}

func (t *trip) pin(l link) error {
	switch {
	case t.spec.NoRemoteBases:
		return asFailure(fmt.Errorf("%s is remote, and --no-remote-bases forbids that", shown(l.entry)))
	case strings.HasPrefix(strings.TrimPrefix(strings.ToLower(l.entry), "git::"), "file:"):
		return asFailure(fmt.Errorf("%s is on the worker's disk, outside the source", shown(l.entry)))
	case t.spec.Offline:
		return stages.Fail(stages.OfflineReason, fmt.Errorf("%s would have to be fetched", shown(l.entry)))
	case len(t.tree.Remotes.Pins) >= MaxRemotes:
		return asFailure(fmt.Errorf("a run may have %d remote bases and files at most", MaxRemotes))
	}
	err := t.fetch(l)
	if _, permanent := errors.AsType[*stages.Failure](err); permanent {
		return stages.Fail(meta.BuildFailedReason, err)
	}
	return err
}

// fetch follows kustomize: a resource's URL is a file if it yields objects, and otherwise a repository.
func (t *trip) fetch(l link) error {
	if l.kind == toComponent || !webURL.MatchString(l.entry) {
		return t.pinBase(l.entry)
	}
	file, fileErr := t.network.Download(t.ctx, l.entry)
	_, _, mayBeBase := parseBase(l.entry)
	switch onlyFile := l.kind == toFile || !mayBeBase; {
	case fileErr != nil && onlyFile:
		return fileErr
	case fileErr == nil && (onlyFile || t.holdsObjects(file)):
		return t.pinFile(l.entry, file)
	}
	baseErr := t.pinBase(l.entry)
	_, noSuchFile := errors.AsType[*stages.Failure](fileErr)
	switch {
	case baseErr == nil, fileErr == nil && file.IsPage:
		return baseErr
	case fileErr == nil:
		return t.pinFile(l.entry, file) // the build will say what is wrong with it
	case noSuchFile:
		return fmt.Errorf("it is no file (%s), and as a repository: %w", fileErr.Error(), baseErr)
	}
	return fmt.Errorf("%w; as a repository: %s", fileErr, baseErr.Error())
}

func (t *trip) holdsObjects(file Download) bool {
	t.factory = resmap.NewFactory(provider.NewDefaultDepProvider().GetResourceFactory())
	text, err := filetree.Text(file.Content)
	if err == nil {
		_, err = t.parse(text)
	}
	return err == nil
}

func (t *trip) pinFile(entry string, file Download) error {
	name := file.Name
	for n := 2; t.tree.HasFile(name); n++ { // URLs that differ in their query
		name = fmt.Sprintf("%s#%d", file.Name, n)
	}
	digest, err := t.content.Put(t.ctx, file.Content)
	if err != nil {
		return err
	}
	_, within := filetree.SplitRemote(name)
	tree := filetree.Tree{Files: []filetree.File{{Path: within, Digest: digest, Size: int64(len(file.Content))}}}
	pin := filetree.Artifact{Revision: fmt.Sprintf("sha256:%x", sha256.Sum256(file.Content))}
	if pin.Tree, err = stages.PutTree(t.ctx, t.content, tree); err != nil {
		return err
	}
	t.tree.Mount(name, tree)
	t.tree.Remotes.Pins[name], t.tree.Remotes.Files[entry] = pin, name
	return nil
}

// pinBase clones each repository once, so that all bases in it are of one commit.
func (t *trip) pinBase(entry string) error {
	repository, dir, _ := parseBase(entry)
	if t.cloned[repository] == "" {
		name, pin, err := t.network.Clone(t.ctx, repository)
		if err != nil {
			return err
		}
		if _, pinned := t.tree.Remotes.Pins[name]; !pinned {
			tree, err := stages.GetTree(t.ctx, t.content, pin.Tree)
			if err != nil {
				return err
			}
			t.tree.Mount(name, tree)
			t.tree.Remotes.Pins[name] = pin
		}
		t.cloned[repository] = name
	}
	t.tree.Remotes.Bases[entry] = filetree.JoinRemote(t.cloned[repository], dir)
	return nil
}
