package prune

import (
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"sigs.k8s.io/kustomize/api/konfig"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
)

// A Kustomization that cannot render is judged by the words in its files, which need not be valid YAML.

// mayRenderStaleObject reports whether the files that k reaches may describe a stale object. A HelmRelease
// among them may have any object, since the change that k has yet to render may be to its values.
func (c sourceChange) mayRenderStaleObject(k *api.Kustomization, isUnseen func(file string) bool) bool {
	p := c.planner
	found := manifests{tree: p.snapshot.Tree(p.Render.Tree), isUnseen: isUnseen, words: map[string][]string{}, folders: map[string]bool{}}
	found.read = func(file string) []string { return p.snapshot.Words(p.Render.Tree, file) }
	found.hasAffix = k.Spec.NamePrefix != "" || k.Spec.NameSuffix != ""
	found.addFolder(within(".", k.Spec.Path))
	for _, component := range k.Spec.Components {
		found.add(within(k.Spec.Path, component))
	}
	for _, file := range p.snapshot.FilesRead(k).Files {
		found.add(file)
	}
	if found.hasNewRemote {
		return true
	}
	for _, words := range found.words {
		if hasKind(words, helmv2.HelmReleaseKind) {
			return true
		}
		if slices.ContainsFunc(c.stale, func(o *staleObject) bool { return found.mayDescribe(words, o.ID) }) {
			return true
		}
	}
	return false
}

// manifests gathers the files that a Kustomization's next render may read, and those of the children that it may add.
type manifests struct {
	tree     filetree.Tree
	read     func(file string) []string
	isUnseen func(file string) bool

	words   map[string][]string
	folders map[string]bool
	// hasAffix is set if objects may get a prefix or a suffix, and setsNames if a patch or a replacement may give them any name.
	hasAffix, setsNames bool
	// hasNewRemote is set if a changed kustomization names a remote base, which may have any object.
	hasNewRemote bool
}

var remoteBase = regexp.MustCompile(`^(https?://|ssh://|git::|git@|github\.com/)`)

// within joins two paths, and never leaves the tree.
func within(dir, name string) string { return path.Join(".", path.Join("/", dir, name)) }

func (m *manifests) add(name string) {
	if m.tree.HasFile(name) {
		m.addFile(name)
	} else {
		m.addFolder(name)
	}
}

func (m *manifests) addFolder(dir string) {
	if m.folders[dir] {
		return
	}
	m.folders[dir] = true
	for file := range m.tree.Below(dir) {
		if isKustomizationFile(file.Path) || isManifest(file.Path) {
			m.addFile(file.Path)
		}
	}
}

func isKustomizationFile(file string) bool {
	return slices.Contains(konfig.RecognizedKustomizationFileNames(), path.Base(file))
}

func (m *manifests) addFile(file string) {
	if _, isKnown := m.words[file]; isKnown {
		return
	}
	words := m.read(file)
	m.words[file] = words
	has := func(word string) bool { return slices.Contains(words, word) }
	m.hasAffix = m.hasAffix || has("namePrefix") || has("nameSuffix")
	m.setsNames = m.setsNames || has("/metadata/name") || (has("fieldPaths") && has("metadata.name"))
	switch {
	case isKustomizationFile(file):
		for _, word := range words {
			m.hasNewRemote = m.hasNewRemote || (remoteBase.MatchString(word) && m.isUnseen(file))
			m.add(within(path.Dir(file), word))
		}
	case m.isUnseen(file) && hasKind(words, kustomizationKind().Kind):
		if has("sourceRef") && !has("path") {
			m.addFolder(".")
		}
		for _, dir := range valuesOf(words, "path") {
			m.addFolder(within(".", dir))
		}
	}
}

func (m *manifests) mayDescribe(words []string, id ID) bool {
	kind := id.GroupKind.Kind
	generator := map[string]string{"ConfigMap": "configMapGenerator", "Secret": "secretGenerator"}[kind]
	generates := slices.Contains(words, generator)
	if !generates && !hasKind(words, kind) {
		return false
	}
	return m.setsNames || slices.ContainsFunc(valuesOf(words, "name"), func(name string) bool {
		fixed, _, hasVariable := strings.Cut(name, "$")
		if generates || m.hasAffix || hasVariable {
			return strings.Contains(id.Name, fixed)
		}
		return id.Name == name
	})
}

func hasKind(words []string, kind string) bool { return slices.Contains(valuesOf(words, "kind"), kind) }

// valuesOf returns the words that follow a key.
func valuesOf(words []string, key string) (values []string) {
	for i := 1; i < len(words); i++ {
		if words[i-1] == key {
			values = append(values, words[i])
		}
	}
	return values
}

// WordsIn splits a manifest into its keys and values.
func WordsIn(text string) (words []string) {
	for _, word := range strings.FieldsFunc(text, func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(`,"'{}[]`, r) }) {
		if word != ":" {
			words = append(words, strings.TrimSuffix(word, ":"))
		}
	}
	return words
}
