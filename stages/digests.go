package stages

import (
	"context"
	"maps"
	"reflect"
	"slices"

	"github.com/sluice-gitops/sluice/stages/kit/filetree"
	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
)

const treeSlotName = "tree"

// Reference names a payload, and the slot whose type it has.
type Reference struct {
	// Slot is empty for bytes that came from a user.
	Slot   string
	Digest string
}

// IsUserContent reports whether the payload came from a user. Such bytes are
// never searched for digests, so a file cannot name another tenant's payload.
func (r Reference) IsUserContent() bool { return r.Slot == "" }

// Nested returns the payloads that r's value names. It reads the value only if its type can hold digests.
func (r Reference) Nested(ctx context.Context, content Content) ([]Reference, error) {
	digests := declared[r.Slot].digests
	if digests == nil {
		return nil, nil
	}
	return digests(ctx, NewPayloads(content, map[string]string{r.Slot: r.Digest}))
}

func treeAt(digest string) Reference { return Reference{Slot: treeSlotName, Digest: digest} }

func bytesAt(digest string) Reference { return Reference{Digest: digest} }

func declareTree(traits Traits) Slot[filetree.Tree] {
	declared[treeSlotName] = declaration{valueType: reflect.TypeFor[filetree.Tree](), traits: traits, digests: treeDigests}
	return treeSlotName
}

func treeDigests(ctx context.Context, payloads *Payloads) (references []Reference, err error) {
	stored, err := getStoredTree(ctx, payloads.Content, payloads.Digests[treeSlotName])
	for _, part := range stored.parts {
		references = append(references, treeAt(part))
	}
	for _, file := range slices.Concat(stored.tree.Files, stored.tree.ValuesFiles) {
		for _, digest := range file.Digests() {
			references = append(references, bytesAt(digest))
		}
	}
	return references, err
}

func sourceDigests(source sourcespec.Source) (references []Reference) {
	for _, tree := range source.Trees() {
		references = append(references, treeAt(tree))
	}
	if source.Artifact != nil {
		references = append(references, bytesAt(source.Artifact.Commits))
	}
	if source.Chart != nil && source.Chart.From != nil {
		references = append(references, bytesAt(source.Chart.From.Commits))
	}
	return references
}

func artifactDigests(artifact filetree.Artifact) []Reference {
	return []Reference{treeAt(artifact.Tree), bytesAt(artifact.Commits)}
}

func specSourceDigests(source SpecSource) []Reference { return []Reference{bytesAt(source.Commits)} }

func remotesDigests(remotes filetree.Remotes) (references []Reference) {
	for _, name := range slices.Sorted(maps.Keys(remotes.Pins)) {
		references = append(references, artifactDigests(remotes.Pins[name])...)
	}
	return references
}

func detailsDigests(details sourcespec.SourceDetails) []Reference {
	return []Reference{bytesAt(details.Archive), bytesAt(details.Commits)}
}

func archiveDigests(archive sourcespec.Archive) []Reference {
	return []Reference{treeAt(archive.Tree), bytesAt(archive.Layer)}
}

func lastChartDigests(last sourcespec.LastChart) []Reference {
	return append(detailsDigests(last.Details), artifactDigests(last.Artifact)...)
}

func standInDigests(standIns sourcespec.StandIns) (references []Reference) {
	for _, url := range slices.Sorted(maps.Keys(standIns.BaseTrees)) {
		references = append(references, treeAt(standIns.BaseTrees[url]))
	}
	return references
}

func earlierDigests(earlier sourcespec.Earlier) []Reference {
	return append(archiveDigests(earlier.Kept.Archive), bytesAt(earlier.Kept.Commits))
}
