package cli

import (
	"context"
	"slices"
)

// addEarlierClusters relates the clusters that were found to those of an earlier revision. The
// change may have removed a cluster, renamed its folder, or given its sync another path.
func (s *session) addEarlierClusters(ctx context.Context, checkout *checkoutFlags, earlier *revision) error {
	r := &s.repository
	if len(r.folders) > 0 || earlier.at(r.root) == "" {
		return nil
	}
	configured, err := r.configuredEntries()
	if err != nil {
		return err
	}
	found, _ := r.findEntries(ctx, s.batch, earlier.at(r.root)) // a render reports why the files cannot be read
	index, indexErr := s.batch.Index(ctx, r.root)
	var entries []entry
	for _, c := range s.clusters {
		entries = append(entries, c.entry)
	}
	for _, old := range withFound(configured, found)[len(configured):] {
		old.isGone = indexErr == nil && !index.Tree.HasFolder(pathWithin(r.root, old.folder))
		if earlier.at(old.folder) != "" {
			entries = withEarlier(entries, old, earlier)
		}
	}
	s.clusters, err = checkout.newClusters(r, withRenamed(entries, earlier), s.plugins)
	return err
}

// withEarlier returns the entries with what one of the earlier revision adds.
func withEarlier(entries []entry, old entry, earlier *revision) []entry {
	successor := slices.IndexFunc(entries, func(e entry) bool {
		return e.folder != old.folder && slices.ContainsFunc(e.syncs, func(file string) bool { return slices.Contains(old.syncs, file) })
	})
	keepsSync := slices.ContainsFunc(entries, func(e entry) bool { return e.folder == old.folder && len(e.syncs) > 0 })
	overlaps := slices.ContainsFunc(entries, func(e entry) bool {
		return pathWithin(e.folder, old.folder) != "" || pathWithin(old.folder, e.folder) != ""
	})
	switch {
	case successor >= 0 && !keepsSync:
		moved := entries[successor]
		moved.earlierFolder = old.folder
		moved.configured.Name = pathWithin(earlier.top, old.folder) + " → " + pathWithin(earlier.top, moved.folder)
		isShared := len(moved.syncs) > len(old.syncs)
		if !isShared {
			entries = slices.Delete(entries, successor, successor+1)
		}
		return append(slices.DeleteFunc(entries, func(e entry) bool { return e.folder == old.folder }), moved)
	case overlaps:
		return entries
	}
	return append(entries, old)
}

// withRenamed takes a new folder for the one that is gone, if there is one of each.
func withRenamed(entries []entry, earlier *revision) []entry {
	var gone, added []int
	for i, e := range entries {
		if e.isGone {
			gone = append(gone, i)
		} else if e.earlierFolder == "" && earlier.at(e.folder) == "" {
			added = append(added, i)
		}
	}
	if len(gone) != 1 || len(added) != 1 {
		return entries
	}
	entries[added[0]].earlierFolder = entries[gone[0]].folder
	return slices.Delete(entries, gone[0], gone[0]+1)
}
