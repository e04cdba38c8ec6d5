// Package layout finds the clusters of a repository in the text of its files, with no render. Start at [Find].
package layout

import (
	"cmp"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/sluice-gitops/sluice/internal/buildfiles"
)

// Sign is what a cluster was found by.
type Sign string

// The signs.
const (
	BySyncFile     Sign = "gotk-sync.yaml"
	ByFluxInstance Sign = "a FluxInstance's sync"
	BySelf         Sign = "a Kustomization that renders itself"
	ByUnrendered   Sign = "Kustomizations that nothing else renders"
)

// Cluster is the folder at which Flux starts for one cluster.
type Cluster struct {
	// Folder is a path of the repository. Root is the folder that the cluster's source holds: Folder, or one above it.
	Folder, Root string
	// URL is that of the source, if a sync names it.
	URL string
	By  Sign
	// Syncs has the files whose sync names the folder.
	Syncs []string
	// Missing says that the folder does not exist, although the one above it does. The sync may be for another repository.
	Missing bool
}

// Find returns the clusters of a repository, by folder.
func Find(index *buildfiles.Index) []Cluster {
	s := &search{index: index, manifests: readManifests(index), rendered: map[string]bool{}}
	s.files = slices.Sorted(maps.Keys(s.manifests))
	for _, cluster := range s.declared() {
		s.add(cluster)
	}
	s.addTops(s.selfRendering())
	candidates := s.unrendered()
	if len(s.clusters) > 0 { // then unrendered Kustomizations are usually applications that are switched off
		candidates = slices.DeleteFunc(candidates, func(candidate Cluster) bool {
			return !slices.ContainsFunc(s.clusters, func(known Cluster) bool { return path.Dir(known.Folder) == path.Dir(candidate.Folder) })
		})
	}
	s.addTops(candidates)
	slices.SortFunc(s.clusters, func(a, b Cluster) int { return cmp.Compare(a.Folder, b.Folder) })
	return s.clusters
}

// search is one call of Find.
type search struct {
	index     *buildfiles.Index
	manifests map[string]manifest
	// files has the keys of manifests, in order.
	files []string

	// builds has the folders whose builds read each file. It is filled when first needed.
	builds map[string][]string

	clusters []Cluster
	// rendered has the files and folders that those clusters reach.
	rendered map[string]bool
}

func (s *search) add(cluster Cluster) {
	if i := slices.IndexFunc(s.clusters, func(known Cluster) bool { return known.Folder == cluster.Folder }); i >= 0 {
		s.clusters[i].Syncs = append(s.clusters[i].Syncs, cluster.Syncs...)
		return
	}
	s.clusters = append(s.clusters, cluster)
	maps.Copy(s.rendered, s.reach(cluster))
}

// declared returns the clusters that a gotk-sync.yaml or a FluxInstance names.
func (s *search) declared() (clusters []Cluster) {
	for _, file := range s.files {
		for _, sync := range s.manifests[file].syncs {
			root, exists := s.rootWith(file, sync.path)
			isNear := false
			if above := path.Dir(sync.path); !exists && above != "." && !strings.ContainsAny(sync.path, "${<") {
				root, isNear = s.rootWith(file, above)
			}
			if exists || isNear {
				clusters = append(clusters, Cluster{Folder: path.Join(root, sync.path), Root: root, URL: sync.url, By: ByFluxInstance, Syncs: []string{file}, Missing: !exists})
			}
		}
		if path.Base(file) == syncFile {
			clusters = append(clusters, s.bootstrapped(file)...)
		}
	}
	return clusters
}

// bootstrapped returns the clusters of a gotk-sync.yaml. That file is empty before bootstrap, and may be a base that clusters patch.
func (s *search) bootstrapped(file string) []Cluster {
	paths := s.manifests[file].paths
	for _, written := range paths {
		if root, found := s.rootWith(file, written); found && slices.Contains(s.index.Of(path.Join(root, written)).Files, file) {
			return []Cluster{{Folder: path.Join(root, written), Root: root, By: BySyncFile}}
		}
	}
	folder := path.Dir(path.Dir(file))
	if s.isBuiltOutside(file, folder) {
		return nil
	}
	return []Cluster{{Folder: folder, Root: s.rootOf(folder), By: BySyncFile}}
}

// rootWith returns the outermost folder above file from which written leads to a folder.
func (s *search) rootWith(file, written string) (root string, found bool) {
	for _, root := range ancestors(path.Dir(file)) {
		if s.index.Tree.HasFolder(path.Join(root, written)) {
			return root, true
		}
	}
	return "", false
}

// rootOf returns the folder, at or above a cluster's, from which most of the cluster's paths lead somewhere.
func (s *search) rootOf(folder string) (best string) {
	most := -1
	files := s.index.Of(folder).Files
	for _, root := range ancestors(folder) {
		count := 0
		for _, file := range files {
			for _, written := range s.manifests[file].ownPaths {
				count += min(len(s.folders(root, written)), 1)
			}
		}
		if count > most {
			best = root
			most = count
		}
	}
	return best
}

// placeholder matches a variable, or an action of a ResourceSet's template.
var placeholder = regexp.MustCompile(`\$\{[^}]*\}|<<.*?>>`)

// folders returns those that a path may stand for, whatever its variables are.
func (s *search) folders(root, written string) (matches []string) {
	whole := path.Join(root, written)
	literals := placeholder.Split(whole, -1)
	if len(literals) == 1 {
		if s.index.Tree.HasFolder(whole) {
			return []string{whole}
		}
		return nil
	}
	for i := range literals {
		literals[i] = regexp.QuoteMeta(literals[i])
	}
	pattern := regexp.MustCompile("^(" + strings.Join(literals, "[^/]*") + ")/")
	for file := range s.index.Tree.Below(path.Dir(placeholder.Split(whole, 2)[0] + "x")) {
		if match := pattern.FindStringSubmatch(file.Path); match != nil {
			matches = append(matches, match[1])
		}
	}
	return slices.Compact(matches)
}

// reach returns the files and folders that a cluster may render, through the paths of its Kustomizations at any depth.
func (s *search) reach(cluster Cluster) map[string]bool {
	reached := map[string]bool{}
	followed := map[string]bool{}
	for pending := []string{cluster.Folder}; len(pending) > 0; {
		set := s.index.Of(pending...)
		pending = nil
		for _, name := range slices.Concat(set.Folders, set.Files) {
			reached[name] = true
			for _, written := range s.manifests[name].paths {
				// A path with variables that fits the cluster's own folder stands for that folder, and not for those of its peers.
				if folders := s.folders(cluster.Root, written); !followed[written] && !slices.Contains(folders, cluster.Folder) {
					pending = append(pending, folders...)
				}
				followed[written] = true
			}
		}
	}
	return reached
}

// ancestors returns the top of the repository, and each folder on the way to dir, with dir itself.
func ancestors(dir string) []string {
	if dir == "." {
		return []string{dir}
	}
	return append(ancestors(path.Dir(dir)), dir)
}

func isWithin(name, dir string) bool { return dir == "." || strings.HasPrefix(name+"/", dir+"/") }
