package layout

// A repository need not say where its clusters start. This file tells that from what renders what.

import (
	"path"
	"slices"
	"strings"
)

// selfRendering returns the folders that hold a Kustomization for themselves, which nothing else renders.
func (s *search) selfRendering() (clusters []Cluster) {
	for _, file := range s.files {
		for _, folder := range s.manifests[file].paths {
			if s.index.Tree.HasFolder(folder) && slices.Contains(s.index.Of(folder).Files, file) && !s.isBuiltOutside(file, folder) {
				clusters = append(clusters, Cluster{Folder: folder, Root: ".", By: BySelf})
			}
		}
	}
	return clusters
}

// isBuiltOutside reports whether the build of something outside folder has the file. One that is only for the first install does not count.
func (s *search) isBuiltOutside(file, folder string) bool {
	if s.builds == nil {
		s.builds = map[string][]string{}
		others := s.includers()
		for _, manifest := range s.manifests {
			others = append(others, manifest.paths...)
		}
		for _, other := range slices.Compact(slices.Sorted(slices.Values(others))) {
			for _, built := range s.index.Of(other).Files {
				s.builds[built] = append(s.builds[built], other)
			}
		}
	}
	return slices.ContainsFunc(s.builds[file], func(other string) bool { return !isWithin(other, folder) && !strings.Contains(other, "bootstrap") })
}

// includers returns the folders with a kustomization, other than components.
func (s *search) includers() (folders []string) {
	for _, file := range s.index.Tree.Files {
		folder := path.Dir(file.Path)
		if slices.Contains(s.index.Kustomizations(folder), file.Path) && !strings.Contains(s.index.Read(file.Path), "kind: Component") {
			folders = append(folders, folder)
		}
	}
	return folders
}

// unrendered returns the folders whose build has a Kustomization that no known cluster renders.
func (s *search) unrendered() (clusters []Cluster) {
	isUnrendered := func(file string) bool { return len(s.manifests[file].names) > 0 && !s.rendered[file] }
	if !slices.ContainsFunc(s.files, isUnrendered) {
		return nil
	}
	var folders []string
	included := map[string]bool{}
	for _, folder := range s.includers() {
		files := s.index.Of(folder).Files
		if slices.ContainsFunc(files, isUnrendered) {
			folders = append(folders, folder)
		}
		for _, file := range files {
			included[file] = true
		}
	}
	for _, file := range s.files {
		if folder := path.Dir(file); isUnrendered(file) && !included[file] && len(s.index.Kustomizations(folder)) == 0 {
			folders = append(folders, s.wholeCluster(folder))
		}
	}
	for _, folder := range slices.Compact(slices.Sorted(slices.Values(folders))) {
		clusters = append(clusters, Cluster{Folder: folder, Root: s.rootOf(folder), By: ByUnrendered})
	}
	return clusters
}

// wholeCluster returns clusters/NAME for a folder below that, unless the Kustomizations there repeat a name, as those of several clusters do.
func (s *search) wholeCluster(folder string) string {
	for _, above := range ancestors(folder) {
		if path.Base(path.Dir(above)) != "clusters" || len(s.index.Kustomizations(above)) > 0 {
			continue
		}
		var names []string
		for _, file := range s.index.Of(above).Files {
			names = append(names, s.manifests[file].names...)
		}
		if len(slices.Compact(slices.Sorted(slices.Values(names)))) == len(names) {
			return above
		}
	}
	return folder
}

// addTops adds the candidates that no cluster and no other candidate renders.
func (s *search) addTops(candidates []Cluster) {
	candidates = slices.DeleteFunc(candidates, func(candidate Cluster) bool { return s.rendered[candidate.Folder] })
	reaches := make([]map[string]bool, len(candidates))
	for i, candidate := range candidates {
		reaches[i] = s.reach(candidate)
	}
	for i, candidate := range candidates {
		isTop := true
		for j, other := range candidates {
			isMutual := reaches[i][other.Folder] && i < j
			if other.Folder != candidate.Folder && !isMutual && s.covers(reaches[j], candidate) {
				isTop = false
			}
		}
		if isTop {
			s.add(candidate)
		}
	}
}

// covers reports whether a candidate belongs to what another reaches. An unrendered folder also does if it is inside
// a folder that the other builds: the other has either taken it, or has left it out on purpose.
func (s *search) covers(reached map[string]bool, candidate Cluster) bool {
	if candidate.By != ByUnrendered {
		return reached[candidate.Folder]
	}
	return slices.ContainsFunc(ancestors(candidate.Folder), func(above string) bool { return reached[above] })
}
