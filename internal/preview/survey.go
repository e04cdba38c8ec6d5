package preview

// Even to render the first run of each of many clusters costs several times the render of one. So a change
// first asks the text of the files which folders a cluster can render. At anything unclear, the answer is any.

import (
	"context"
	"crypto/sha256"
	"errors"
	"path"
	"regexp"
	"slices"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"

	"github.com/sluice-gitops/sluice/api/fleet"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

// maxSurveyed bounds the folders that the paths of one cluster may stand for.
const maxSurveyed = 5000

// errUnclear means that only a render can tell which files a cluster reads.
var errUnclear = errors.New("unclear")

// missesCluster reports whether the files show that no run of the cluster can differ.
func (c *change) missesCluster(ctx context.Context, leadingKinds []string) (bool, error) {
	if slices.Contains(leadingKinds, helmv2.HelmReleaseKind) || len(c.sides[0].FleetClusters) > 0 {
		return false, nil
	}
	var hashes [2][sha256.Size]byte
	for i, s := range c.sides {
		var err error
		hashes[i], err = s.survey(ctx)
		if _, isFailure := errors.AsType[*stages.Failure](err); isFailure || errors.Is(err, errUnclear) {
			return false, nil
		}
		if err != nil {
			return false, err
		}
	}
	return hashes[0] == hashes[1], nil
}

// survey returns a hash of all files that the cluster can read.
func (w *walk) survey(ctx context.Context) (hash [sha256.Size]byte, _ error) {
	artifact, err := w.fetch(ctx, w.checkout(nil))
	if err != nil {
		return hash, err
	}
	index, err := w.indexOf(ctx, artifact.Tree)
	if err != nil {
		return hash, err
	}
	for folders := []string{path.Clean(w.Path)}; ; {
		found, set, err := w.footprintOfBuild(ctx, artifact.Tree, folders)
		if err != nil {
			return hash, err
		}
		all := pointersIn("")
		for _, name := range set.Files {
			file, _ := index.Tree.File(name)
			own := once(&w.pointers, file.Digest, func() *pointers { return pointersIn(index.Read(name)) })
			all.add(own, set.Manifests[name])
		}
		more, isClear := w.foldersOf(all)
		makesOthers := slices.ContainsFunc([]string{kubeobj.ResourceSetKind, generatorKind, fleet.Kind}, found.mentions.has)
		if !isClear || makesOthers || found.hasRemoteKustomization {
			return hash, errUnclear
		}
		more = slices.DeleteFunc(more, func(folder string) bool { return !index.Tree.HasFolder(folder) })
		more = slices.Compact(slices.Sorted(slices.Values(slices.Concat(folders, more))))
		if len(more) == len(folders) {
			return found.hash, nil
		}
		folders = more
	}
}

func (p *pointers) add(more *pointers, isManifest bool) {
	p.paths = append(p.paths, more.paths...)
	if more.lacksPath && isManifest {
		p.paths = append(p.paths, ".")
	}
	p.components = append(p.components, more.components...)
	p.sources = append(p.sources, more.sources...)
	for name, urls := range more.urls {
		p.urls[name] = append(p.urls[name], urls...)
	}
	for name, values := range more.variables {
		p.variables[name] = append(p.variables[name], values...)
	}
	p.readsVariables = p.readsVariables || more.readsVariables
	p.unclear = p.unclear || more.unclear
}

// foldersOf returns each folder of the checkout that the paths and components can stand for.
func (w *walk) foldersOf(all *pointers) (folders []string, isClear bool) {
	if all.unclear || slices.ContainsFunc(all.sources, func(name string) bool { return w.mayBeElsewhere(name, all.urls[name]) }) {
		return nil, false
	}
	for name, value := range w.Variables {
		all.variables[name] = append(all.variables[name], value)
	}
	expand := func(written []string) (texts []string) {
		for _, text := range slices.Compact(slices.Sorted(slices.Values(written))) {
			texts = append(texts, all.expansions(text, nil)...)
		}
		return texts
	}
	paths := expand(all.paths)
	components := expand(all.components)
	if all.unclear || len(paths)*(len(components)+1) > maxSurveyed {
		return nil, false
	}
	for _, written := range paths {
		folder := path.Join(".", path.Clean("/"+written))
		folders = append(folders, folder)
		for _, component := range components { // a patch can give any Kustomization any component
			folders = append(folders, path.Join(folder, component))
		}
	}
	return folders, true
}

// mayBeElsewhere reports whether a source may give files other than the checkout's, whose Kustomizations could point back to it.
func (w *walk) mayBeElsewhere(name string, urls []string) bool {
	for source, folder := range w.Folders {
		if path.Base(source) == name && folder != w.Root {
			return true
		}
	}
	isFetched := name != bootstrapSource && slices.ContainsFunc(urls, func(url string) bool { return !w.isRemote(url) })
	return hasVariable(name) || (isFetched && !w.Offline)
}

// plainVariable matches a variable with nothing done to it.
var plainVariable = regexp.MustCompile(`\$\{(\w+)\}`)

// expansions returns each text that one with variables can become, with the values that any Kustomization gives them.
// It sets unclear if that is not known. Within has the variables that are being expanded, since a child often takes its parent's.
func (p *pointers) expansions(text string, within []string) (texts []string) {
	match := plainVariable.FindStringSubmatch(text)
	if match == nil {
		p.unclear = p.unclear || hasVariable(text)
		return []string{text}
	}
	name := match[1]
	values := slices.Compact(slices.Sorted(slices.Values(p.variables[name])))
	if p.readsVariables || len(values) == 0 || len(within) > MaxDepth {
		p.unclear = true
	}
	for _, value := range values {
		value = strings.Trim(value, `"'`)
		switch {
		case p.unclear || value == match[0]:
		case slices.Contains(within, name) && hasVariable(value), len(texts) > maxSurveyed:
			p.unclear = true
		default:
			texts = append(texts, p.expansions(strings.ReplaceAll(text, match[0], value), append(slices.Clone(within), name))...)
		}
	}
	p.unclear = p.unclear || len(texts) == 0
	return texts
}
