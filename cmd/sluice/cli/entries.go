package cli

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sluice-gitops/sluice/cmd/sluice/cli/internal/repoconfig"
	"github.com/sluice-gitops/sluice/internal/layout"
	"github.com/sluice-gitops/sluice/internal/preview"
)

// entry is the folder at which the render of one cluster starts. Its paths are absolute.
type entry struct {
	folder string
	// root and url are those of the cluster's source, if they were found with the cluster.
	root, url string
	// foundBy is empty for a PATH.
	foundBy string
	// syncs has the files whose sync names the folder.
	syncs []string
	// earlierFolder is where the cluster started at the revision that it is compared with, if that is not folder.
	earlierFolder string
	// isGone says that only that revision has the cluster's folder.
	isGone bool
	// configured is the cluster's entry in .sluice.yaml, or else the zero value.
	configured repoconfig.Cluster
}

// configuredEntries returns the clusters of .sluice.yaml, also those that it skips.
func (r *repository) configuredEntries() (entries []entry, _ error) {
	for _, configured := range r.config.Clusters {
		folder, err := r.configFolder(configured.Path)
		if err != nil {
			return nil, usagef("%s: clusters: %w", repoconfig.Name, err)
		}
		entries = append(entries, entry{folder: folder, foundBy: repoconfig.Name, configured: configured})
	}
	return entries, nil
}

// entries returns the entry of each PATH or, if there is none, of each cluster of the repository.
func (r *repository) entries(ctx context.Context, batch *preview.Batch) ([]entry, error) {
	configured, err := r.configuredEntries()
	if err != nil {
		return nil, err
	}
	if len(r.folders) > 0 {
		entries := make([]entry, len(r.folders))
		for i, folder := range r.folders {
			entries[i].folder = folder
			if j := slices.IndexFunc(configured, func(e entry) bool { return e.folder == folder }); j >= 0 {
				entries[i].configured = configured[j].configured
			}
		}
		return entries, nil
	}
	found, err := r.findEntries(ctx, batch, r.root)
	if err != nil && len(configured) == 0 {
		return nil, fmt.Errorf("looking for clusters: %w; give PATH, or list the clusters in %s", err, repoconfig.Name)
	}
	entries := slices.DeleteFunc(withFound(configured, found), func(e entry) bool { return e.configured.Skip || pathWithin(r.root, e.folder) == "" })
	if len(entries) == 0 && len(configured) > 0 {
		return nil, usagef("%s skips every cluster in %s", repoconfig.Name, r.root)
	}
	if len(entries) == 0 {
		return nil, usagef("found no cluster in %s, by a gotk-sync.yaml, a FluxInstance or a Flux Kustomization; give PATH, or list the clusters in %s", r.root, repoconfig.Name)
	}
	return entries, nil
}

// findEntries returns the clusters that the files in dir show, as if dir were the root.
func (r *repository) findEntries(ctx context.Context, batch *preview.Batch, dir string) (entries []entry, _ error) {
	index, err := batch.Index(ctx, dir)
	if err != nil {
		return nil, err
	}
	for _, found := range layout.Find(index) {
		if found.Missing && !r.mayBeAt(found.URL) {
			continue
		}
		entries = append(entries, entry{
			folder: filepath.Join(r.root, found.Folder), root: filepath.Join(r.root, found.Root), url: found.URL, foundBy: string(found.By), syncs: found.Syncs,
		})
	}
	return entries, nil
}

// mayBeAt reports whether url may be this repository's, that of its upstream, or that of an artifact made from it.
func (r *repository) mayBeAt(url string) bool {
	name := func(url string) string { return strings.TrimSuffix(path.Base(url), ".git") }
	return len(r.remotes) == 0 || slices.ContainsFunc(r.remotes, func(remote string) bool { return name(remote) == name(url) })
}

// withFound adds the found clusters to the configured ones. A guess gives way to a configured folder above or below it.
func withFound(configured, found []entry) []entry {
	entries := slices.Clone(configured)
	for _, e := range found {
		isKnown := false
		for i, named := range configured {
			overlaps := pathWithin(named.folder, e.folder) != "" || pathWithin(e.folder, named.folder) != ""
			isKnown = isKnown || named.folder == e.folder || (overlaps && e.foundBy == string(layout.ByUnrendered))
			if named.folder == e.folder {
				entries[i].root = e.root
				entries[i].url = e.url
			}
		}
		if !isKnown {
			entries = append(entries, e)
		}
	}
	return entries
}

// namesOf names each entry by its path, without the folders at either end that all of them share.
func (r *repository) namesOf(entries []entry) (names []string) {
	var paths [][]string
	for _, e := range entries {
		paths = append(paths, strings.Split(pathWithin(r.root, e.folder), "/"))
	}
	for range 2 { // once from each end
		for len(paths) > 1 && !slices.ContainsFunc(paths, func(folders []string) bool { return len(folders) == 1 || folders[0] != paths[0][0] }) {
			for i := range paths {
				paths[i] = paths[i][1:]
			}
		}
		for _, folders := range paths {
			slices.Reverse(folders)
		}
	}
	for i, e := range entries {
		names = append(names, cmp.Or(e.configured.Name, strings.Join(paths[i], "/")))
	}
	return names
}
