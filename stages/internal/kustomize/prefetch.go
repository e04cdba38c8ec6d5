package kustomize

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	"k8s.io/utils/lru"
	"sigs.k8s.io/kustomize/api/types"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
)

// cachedFiles is the size of a [Prefetcher]'s caches.
const cachedFiles = 50_000

// Prefetcher runs before a build, and fetches what the kustomizations name by URL. It caches what it has
// parsed by digest, so a run with no remote is cheap.
type Prefetcher struct {
	once sync.Once
	// files maps a fileKey to links. local has the runs with no remote.
	files, local *lru.Cache
}

type fileKey struct {
	digest   string
	isPlugin bool
}

// Pin fetches the run's remotes, if it has any, and fills [stages.RemotesSlot]. It leaves any other
// error in the kustomizations for the build to report.
func (s *Prefetcher) Pin(ctx context.Context, payloads *stages.Payloads, network Network) (filetree.Remotes, error) {
	s.once.Do(func() {
		s.files = lru.New(cachedFiles)
		s.local = lru.New(cachedFiles)
	})
	spec, err := stages.SpecSlot.Get(ctx, payloads)
	if err != nil {
		return filetree.Remotes{}, err
	}
	digest := stages.TreeSlot.Digest(payloads)
	run := fmt.Sprintf("%s %q %q", digest, spec.Kustomization.Path, spec.Kustomization.Components)
	if _, known := s.local.Get(run); known {
		return filetree.Remotes{}, nil
	}
	tree, err := stages.GetTree(ctx, payloads.Content, digest)
	if err != nil {
		return filetree.Remotes{}, err
	}
	standIns, err := stages.StandInsSlot.Get(ctx, payloads)
	if err != nil && !errors.Is(err, stages.ErrEmptySlot) {
		return filetree.Remotes{}, err
	}
	tree.Remotes = filetree.Remotes{Bases: map[string]string{}, Files: map[string]string{}, Pins: map[string]filetree.Artifact{}}
	w := &remoteWalk{
		Render:     &Render{ctx: ctx, content: payloads.Content, tree: tree, spec: spec},
		prefetcher: s, network: network, standIns: standIns, visited: map[visit]bool{}, cloned: map[Repository]string{},
	}
	if err := w.root(); err != nil {
		return filetree.Remotes{}, err
	}
	if len(tree.Remotes.Pins) == 0 {
		s.local.Add(run, nil)
		return filetree.Remotes{}, nil
	}
	return tree.Remotes, stages.RemotesSlot.Put(ctx, payloads, tree.Remotes)
}

func cached[T any](cache *lru.Cache, key lru.Key, read func() (T, error)) (T, error) {
	if value, ok := cache.Get(key); ok {
		return value.(T), nil
	}
	value, err := read()
	if err == nil {
		cache.Add(key, value)
	}
	return value, err
}

// remoteWalk is the walk through one run's kustomizations.
type remoteWalk struct {
	*Render
	prefetcher *Prefetcher
	network    Network
	standIns   sourcespec.StandIns
	visited    map[visit]bool
	// cloned holds the names of the repositories that are pinned.
	cloned map[Repository]string
}

// visit is a file, and whether the objects that it leads to configure plug-ins.
type visit struct {
	file    string
	plugins bool
}

func (w *remoteWalk) root() error {
	dir, badPath := w.rootDir()
	if badPath != nil {
		return nil
	}
	var implied links
	if file, _ := w.kustomizationFile(dir); file == "" {
		implied.add(toResource, "resources", w.generateRoot(dir).Kustomization.Resources...)
	}
	for _, component := range w.spec.Kustomization.Components {
		if !remote.MatchString(component) { // Flux allows only local ones here
			implied.add(toComponent, "components", component)
		}
	}
	if err := w.folder(dir, false); err != nil {
		return err
	}
	return w.followAll("", dir, implied, false)
}

func (w *remoteWalk) folder(dir string, plugins bool) error {
	file, _ := w.kustomizationFile(dir)
	found, err := w.linksOf(visit{file, plugins}, false)
	if err != nil {
		return err
	}
	return w.followAll(file, dir, found, plugins)
}

// linksOf returns nothing for a file that is missing, or has been visited.
func (w *remoteWalk) linksOf(v visit, isPlugin bool) (links, error) {
	file, exists := w.tree.File(v.file)
	if !exists || w.visited[v] {
		return nil, nil
	}
	w.visited[v] = true
	return cached(w.prefetcher.files, fileKey{file.Digest, isPlugin}, func() (links, error) {
		text, _ := w.readText(v.file) // only an error of the store matters here
		if isPlugin {
			return pluginLinks(text), w.storeErr
		}
		return kustomizationLinks(text), w.storeErr
	})
}

func (w *remoteWalk) followAll(file, dir string, found links, plugins bool) error {
	for _, l := range found {
		if err := w.follow(loader{w.Render, dir}, l, plugins || l.kind == toPlugin); err != nil {
			return w.withPosition(file, l.field, err)
		}
	}
	return w.ctx.Err()
}

func (w *remoteWalk) follow(from loader, l link, plugins bool) error {
	if l.kind == toPlugin && strings.ContainsAny(l.entry, "\n{") { // an inline configuration
		return w.followAll("", from.dir, pluginLinks(l.entry), false)
	}
	resolve := from.resource
	switch l.kind {
	case toFile:
		resolve = from.file
	case toComponent:
		resolve = from.folder
	}
	name, unresolved := resolve(l.entry)
	if errors.Is(unresolved, filetree.ErrNotPinned) {
		if err := w.pin(l); err != nil {
			return err
		}
		name, unresolved = resolve(l.entry)
	}
	switch {
	case unresolved != nil || l.kind == toFile:
		return nil
	case !w.tree.HasFile(name):
		return w.folder(name, plugins)
	case !plugins:
		return nil
	}
	found, err := w.linksOf(visit{name, true}, true)
	if err != nil {
		return err
	}
	return w.followAll(name, from.dir, found, false)
}

// withPosition adds the position of field to err. It parses the file again, since a successful walk needs no positions.
func (w *remoteWalk) withPosition(file, field string, err error) error {
	if file == "" {
		return err
	}
	l, unreadable := w.readLevel(file, func(*types.Kustomization, []byte) error { return nil })
	if unreadable != nil {
		l = &level{File: file}
	}
	return l.place(field).wrap(err)
}
