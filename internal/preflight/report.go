package preflight

import (
	"cmp"
	"slices"
)

// Level says what an [Item] means for the move.
type Level string

// The levels, the gravest first.
const (
	// Blocker would stall, fail or be less secure after the move.
	Blocker Level = "blocker"
	// Change is an object that the move would write or delete.
	Change Level = "change"
	// Unchecked could not be looked at from here.
	Unchecked Level = "unchecked"
	Note      Level = "note"
)

// Item is one thing to know before the move.
type Item struct {
	Level Level `json:"level"`
	// Object is Kind/namespace/name.
	Object string `json:"object"`
	// Owner is the Kustomization or HelmRelease of an object that changes.
	Owner   string `json:"owner,omitempty"`
	Message string `json:"message"`
	Fix     string `json:"fix,omitempty"`
}

// Step is one step of the move, with the shell commands for it.
type Step struct {
	Text     string   `json:"text"`
	Commands []string `json:"commands,omitempty"`
}

// Counts say how much was looked at.
type Counts struct {
	Sources        int `json:"sources"`
	Kustomizations int `json:"kustomizations"`
	HelmReleases   int `json:"helmReleases"`
	// Objects were compared with the cluster, Estimated of them without a dry run.
	Objects   int `json:"objects"`
	Estimated int `json:"estimated"`
}

// Report is the answer of [Check] and of [CheckBack].
type Report struct {
	Items  []Item `json:"items"`
	Counts Counts `json:"counts"`
	// Flags are those that serve needs.
	Flags []string `json:"flags"`
	Steps []Step   `json:"steps"`
}

// Count returns how many items have a level.
func (r Report) Count(level Level) (n int) {
	for _, item := range r.Items {
		if item.Level == level {
			n++
		}
	}
	return n
}

// sortItems puts the gravest first, and returns no nil, so that the JSON has a list.
func sortItems(items []Item) []Item {
	levels := []Level{Blocker, Change, Unchecked, Note}
	sorted := append([]Item{}, items...)
	slices.SortStableFunc(sorted, func(a, b Item) int {
		return cmp.Or(cmp.Compare(slices.Index(levels, a.Level), slices.Index(levels, b.Level)), cmp.Compare(a.Owner, b.Owner), cmp.Compare(a.Object, b.Object), cmp.Compare(a.Message, b.Message))
	})
	return slices.Compact(sorted)
}
