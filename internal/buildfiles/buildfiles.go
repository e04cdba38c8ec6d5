// Package buildfiles says which files a kustomize build can read, without running it. It errs towards too many. Start at [Index.Of].
package buildfiles

import (
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"go.yaml.in/yaml/v3"

	"github.com/sluice-gitops/sluice/stages/kit/filetree"
	"github.com/sluice-gitops/sluice/stages/kit/yamlpos"
)

// remote matches what kustomize would download or clone.
var remote = regexp.MustCompile(`(?i)://|^git::|^[a-z][a-z0-9-]*@[^/]+:|^github\.com[:/]`)

// Set is what some builds can read.
type Set struct {
	// Files are paths of the tree, in order. Folders are those that are built, each with or without a kustomization.
	Files, Folders []string
	// Manifests are those of Files that are loaded as objects, and not only as patches or data.
	Manifests map[string]bool
	// HasRemote says that a build reads a URL too.
	HasRemote bool
	// Unbounded says that a build may read other files: it has plug-in configurations or a kustomization
	// that cannot be parsed, or names a file that other ignore rules might let in.
	Unbounded bool
}

// Index answers for one tree. It is safe for concurrent use.
type Index struct {
	Tree filetree.Tree
	// Read returns a file's text, or "".
	Read func(file string) string

	// links maps a folder to its links.
	links sync.Map
}

// links is what one folder names itself.
type links struct {
	files, manifests, folders []string
	hasRemote, unbounded      bool
}

// Of returns what the builds of the folders can read.
func (x *Index) Of(folders ...string) (set Set) {
	files := map[string]bool{}
	visited := map[string]bool{}
	set.Manifests = map[string]bool{}
	for pending := slices.Clone(folders); len(pending) > 0; pending = pending[1:] {
		folder := path.Clean(pending[0])
		if visited[folder] {
			continue
		}
		visited[folder] = true
		own := x.linksOf(folder)
		for _, file := range own.files {
			files[file] = true
		}
		for _, file := range own.manifests {
			set.Manifests[file] = true
		}
		pending = append(pending, own.folders...)
		set.HasRemote = set.HasRemote || own.hasRemote
		set.Unbounded = set.Unbounded || own.unbounded
	}
	set.Files = slices.Sorted(maps.Keys(files))
	set.Folders = slices.Sorted(maps.Keys(visited))
	return set
}

// Kustomizations returns the kustomization files of a folder. A valid folder has one at most.
func (x *Index) Kustomizations(folder string) (files []string) {
	for _, name := range []string{"kustomization.yaml", "kustomization.yml", "Kustomization"} {
		if file := path.Join(folder, name); x.Tree.HasFile(file) {
			files = append(files, file)
		}
	}
	return files
}

func (x *Index) linksOf(folder string) links {
	if known, found := x.links.Load(folder); found {
		return known.(links)
	}
	own := links{files: x.Kustomizations(folder)}
	if len(own.files) == 0 {
		own = x.generated(folder)
	} else {
		x.addNamed(&own, own.files[0])
	}
	x.links.Store(folder, own)
	return own
}

// generated returns what Flux lists for a folder with no kustomization: its manifests at any depth, and the folders that have one.
func (x *Index) generated(folder string) (own links) {
	for file := range x.Tree.Below(folder) {
		holder := ""
		for dir := path.Dir(file.Path); dir != folder; dir = path.Dir(dir) {
			if len(x.Kustomizations(dir)) > 0 {
				holder = dir
			}
		}
		if holder != "" {
			own.folders = append(own.folders, holder)
		} else if extension := path.Ext(file.Path); extension == ".yaml" || extension == ".yml" {
			own.files = append(own.files, file.Path)
		}
	}
	own.folders = slices.Compact(own.folders)
	own.manifests = own.files
	return own
}

// addNamed takes every text in a kustomization that names a file for a link, so that it needs no list of the fields that can.
func (x *Index) addNamed(own *links, kustomization string) {
	documents, err := yamlpos.Documents(x.Read(kustomization))
	own.unbounded = err != nil
	for _, document := range documents {
		for i := 0; document.Kind == yaml.MappingNode && i+1 < len(document.Content); i += 2 {
			field := strings.ToLower(document.Content[i].Value) // kustomize ignores the case
			for _, text := range textsIn(document.Content[i+1], own) {
				x.addText(own, path.Dir(kustomization), field, text)
			}
		}
	}
}

func (x *Index) addText(own *links, dir, field, text string) {
	listsFolders := field == "resources" || field == "bases" || field == "components"
	isPlugin := field == "transformers" || field == "generators" || field == "validators" || field == "<<"
	own.unbounded = own.unbounded || isPlugin
	if remote.MatchString(text) {
		own.hasRemote = own.hasRemote || listsFolders
		return
	}
	_, afterKey, _ := strings.Cut(text, "=") // a generator's KEY=FILE
	for _, name := range []string{path.Join(dir, text), path.Join(dir, afterKey)} {
		if x.Tree.HasFile(name) {
			own.files = append(own.files, name)
			if listsFolders {
				own.manifests = append(own.manifests, name)
			}
		} else if listsFolders && name != dir && x.Tree.HasFolder(name) {
			own.folders = append(own.folders, name)
		}
		own.unbounded = own.unbounded || slices.ContainsFunc(x.Tree.Omitted, func(omitted filetree.Omission) bool {
			return omitted.Why == filetree.OmitIgnored && strings.HasPrefix(name+"/", omitted.Path+"/")
		})
	}
	own.unbounded = own.unbounded || (listsFolders && path.IsAbs(text))
}

// textsIn returns the scalars below a node. An alias makes the links unbounded, since to follow aliases can take for ever.
func textsIn(node *yaml.Node, own *links) (texts []string) {
	switch node.Kind {
	case yaml.ScalarNode:
		if node.Tag == "!!null" {
			return nil
		}
		return []string{node.Value}
	case yaml.AliasNode:
		if node.Alias.Kind == yaml.ScalarNode {
			return []string{node.Alias.Value}
		}
		own.unbounded = true
	default:
		for _, child := range node.Content {
			texts = append(texts, textsIn(child, own)...)
		}
	}
	return texts
}
