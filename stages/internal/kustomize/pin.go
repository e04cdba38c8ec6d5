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

// Network downloads and clones for a [Prefetcher]. Names have the form that [filetree.Remotes] describes.
// An error is a [stages.Failure] if a retry cannot help.
type Network interface {
	Download(ctx context.Context, url string) (Download, error)
	Clone(ctx context.Context, repository Repository) (name string, pin filetree.Artifact, err error)
}

// Download is a file by URL.
type Download struct {
	Name    string
	Content []byte
	// IsPage marks HTML, which a Git host serves at a repository's URL.
	IsPage bool
}

func (w *remoteWalk) pin(l link) error {
	if found, err := w.pinStandIn(l.entry); found {
		return err
	}
	switch {
	case w.spec.NoRemoteBases:
		return asFailure(fmt.Errorf("%s is remote, and --no-remote-bases forbids that", redactURL(l.entry)))
	case strings.HasPrefix(strings.TrimPrefix(strings.ToLower(l.entry), "git::"), "file:"):
		return asFailure(fmt.Errorf("%s is on the worker's disk, outside the source", redactURL(l.entry)))
	case w.spec.Offline:
		return stages.Fail(stages.OfflineReason, fmt.Errorf("%s would have to be fetched", redactURL(l.entry)))
	case len(w.tree.Remotes.Pins) >= MaxRemotes:
		return asFailure(fmt.Errorf("a run may have %d remote bases and files at most", MaxRemotes))
	}
	err := w.fetch(l)
	if _, permanent := errors.AsType[*stages.Failure](err); permanent {
		return stages.Fail(meta.BuildFailedReason, err)
	}
	return err
}

// fetch follows kustomize: a resource's URL is a file if it yields objects, and otherwise a repository.
func (w *remoteWalk) fetch(l link) error {
	if l.kind == toComponent || !webURL.MatchString(l.entry) {
		return w.pinBase(l.entry)
	}
	file, fileErr := w.network.Download(w.ctx, l.entry)
	_, _, mayBeBase := parseBase(l.entry)
	onlyFile := l.kind == toFile || !mayBeBase
	if fileErr != nil && onlyFile {
		return fileErr
	}
	if fileErr == nil {
		if onlyFile || w.holdsObjects(file) {
			return w.pinFile(l.entry, file)
		}
	}
	baseErr := w.pinBase(l.entry)
	_, noSuchFile := errors.AsType[*stages.Failure](fileErr)
	switch {
	case baseErr == nil, fileErr == nil && file.IsPage:
		return baseErr
	case fileErr == nil:
		return w.pinFile(l.entry, file) // the build will say what is wrong with it
	case noSuchFile:
		return fmt.Errorf("it is not a file (%s), and as a repository: %w", fileErr.Error(), baseErr)
	}
	return fmt.Errorf("%w; as a repository: %s", fileErr, baseErr.Error())
}

func (w *remoteWalk) holdsObjects(file Download) bool {
	w.factory = resmap.NewFactory(provider.NewDefaultDepProvider().GetResourceFactory())
	text, err := filetree.Text(file.Content)
	if err == nil {
		_, err = w.parse(text)
	}
	return err == nil
}

func (w *remoteWalk) pinFile(entry string, file Download) error {
	name := file.Name
	for n := 2; w.tree.HasFile(name); n++ { // URLs that differ in their query
		name = fmt.Sprintf("%s#%d", file.Name, n)
	}
	digest, err := w.content.Put(w.ctx, file.Content)
	if err != nil {
		return err
	}
	_, within := filetree.SplitRemote(name)
	tree := filetree.Tree{Files: []filetree.File{{Path: within, Digest: digest, Size: int64(len(file.Content))}}}
	pin := filetree.Artifact{Revision: fmt.Sprintf("sha256:%x", sha256.Sum256(file.Content))}
	pin.Tree, err = stages.PutTree(w.ctx, w.content, tree)
	if err != nil {
		return err
	}
	w.tree.Mount(name, tree)
	w.tree.Remotes.Pins[name] = pin
	w.tree.Remotes.Files[entry] = name
	return nil
}

// pinBase clones each repository once, so that all its bases come from one commit.
func (w *remoteWalk) pinBase(entry string) error {
	repository, dir, _ := parseBase(entry)
	if w.cloned[repository] == "" {
		name, pin, err := w.network.Clone(w.ctx, repository)
		if err != nil {
			return err
		}
		if _, pinned := w.tree.Remotes.Pins[name]; !pinned {
			tree, err := stages.GetTree(w.ctx, w.content, pin.Tree)
			if err != nil {
				return err
			}
			w.tree.Mount(name, tree)
			w.tree.Remotes.Pins[name] = pin
		}
		w.cloned[repository] = name
	}
	w.tree.Remotes.Bases[entry] = filetree.JoinRemote(w.cloned[repository], dir)
	return nil
}
