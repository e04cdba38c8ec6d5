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
)

// How many trees, and how many files and runs, a [Scout] remembers.
const (
	rememberedTrees = 16
	rememberedFiles = 50_000
)

// Scout goes ahead of a build, to fetch what its kustomizations name by URL. It
// remembers what it has read by digest, so that a run with no remote costs next to nothing.
type Scout struct {
	once sync.Once
	// trees maps a digest to a tree, files a fileKey to links, and local holds runs with no remote.
	trees, files, local *lru.Cache
}

type fileKey struct {
	digest   string
	isPlugin bool
}

// Pin fills [stages.RemotesSlot], if the run has remotes. Any other fault in
// the kustomizations is left for the build to report.
func (s *Scout) Pin(ctx context.Context, payloads *stages.Payloads, network Network) (filetree.Remotes, error) {
	s.once.Do(func() {
		s.trees, s.files, s.local = lru.New(rememberedTrees), lru.New(rememberedFiles), lru.New(rememberedFiles)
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
	tree, err := remembered(s.trees, digest, func() (filetree.Tree, error) { return stages.GetTree(ctx, payloads.Content, digest) })
	if err != nil {
		return filetree.Remotes{}, err
	}
	tree.Remotes = filetree.Remotes{Bases: map[string]string{}, Files: map[string]string{}, Pins: map[string]filetree.Artifact{}}
	t := &trip{
		Render: &Render{ctx: ctx, content: payloads.Content, tree: tree, spec: spec},
		scout:  s, network: network, visited: map[visit]bool{}, cloned: map[Repository]string{},
	}
	if err := t.root(); err != nil {
		return filetree.Remotes{}, err
	}
	if len(tree.Remotes.Pins) == 0 {
		s.local.Add(run, nil)
		return filetree.Remotes{}, nil
	}
	return tree.Remotes, stages.RemotesSlot.Put(ctx, payloads, tree.Remotes)
}

func remembered[T any](cache *lru.Cache, key lru.Key, read func() (T, error)) (T, error) {
	if value, ok := cache.Get(key); ok {
		return value.(T), nil
	}
	value, err := read()
	if err == nil {
		cache.Add(key, value)
	}
	return value, err
}

// trip is a scout's walk for one run.
type trip struct {
	*Render
	scout   *Scout
	network Network
	visited map[visit]bool
	// cloned holds the names of the repositories that are pinned.
	cloned map[Repository]string
}

// visit is a file, and whether the objects that it leads to configure plug-ins.
type visit struct {
	file    string
	plugins bool
}

func (t *trip) root() error {
	dir, badPath := t.rootDir()
	if badPath != nil {
		return nil
	}
	var implied links
	if file, _ := t.kustomizationFile(dir); file == "" {
		implied.add(toResource, "resources", t.generateRoot(dir).Kustomization.Resources...)
	}
	for _, component := range t.spec.Kustomization.Components {
		if !remote.MatchString(component) { // Flux allows only local ones here
			implied.add(toComponent, "components", component)
		}
	}
	if err := t.folder(dir, false); err != nil {
		return err
	}
	return t.followAll("", dir, implied, false)
}

func (t *trip) folder(dir string, plugins bool) error {
	file, _ := t.kustomizationFile(dir)
	found, err := t.linksOf(visit{file, plugins}, false)
	if err != nil {
		return err
	}
	return t.followAll(file, dir, found, plugins)
}

// linksOf returns none for a file that is missing, or has been visited.
func (t *trip) linksOf(v visit, isPlugin bool) (links, error) {
	file, exists := t.tree.File(v.file)
	if !exists || t.visited[v] {
		return nil, nil
	}
	t.visited[v] = true
	return remembered(t.scout.files, fileKey{file.Digest, isPlugin}, func() (links, error) {
		text, _ := t.readText(v.file) // only the store's faults count
		if isPlugin {
			return pluginLinks(text), t.fault
		}
		return kustomizationLinks(text), t.fault
	})
}

func (t *trip) followAll(file, dir string, found links, plugins bool) error {
	for _, l := range found {
		if err := t.follow(loader{t.Render, dir}, l, plugins || l.kind == toPlugin); err != nil {
			return t.blame(file, l.field, err)
		}
	}
	return t.ctx.Err()
}

func (t *trip) follow(from loader, l link, plugins bool) error {
	if l.kind == toPlugin && strings.ContainsAny(l.entry, "\n{") { // an inline configuration
		return t.followAll("", from.dir, pluginLinks(l.entry), false)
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
		if err := t.pin(l); err != nil {
			return err
		}
		name, unresolved = resolve(l.entry)
	}
	switch {
	case unresolved != nil || l.kind == toFile:
		return nil
	case !t.tree.HasFile(name):
		return t.folder(name, plugins)
	case !plugins:
		return nil
	}
	found, err := t.linksOf(visit{name, true}, true)
	if err != nil {
		return err
	}
	return t.followAll(name, from.dir, found, false)
}

// blame finds the line only now, since a walk that succeeds needs none.
func (t *trip) blame(file, field string, err error) error {
	if file == "" {
		return err
	}
	l, unreadable := t.readLevel(file, func(*types.Kustomization, []byte) error { return nil })
	if unreadable != nil {
		l = &level{File: file}
	}
	return l.place(field).wrap(err)
}
