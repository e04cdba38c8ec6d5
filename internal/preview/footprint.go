package preview

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"strings"

	"github.com/sluice-gitops/sluice/internal/buildfiles"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
)

// footprint is what can be told of a node's output without a render.
type footprint struct {
	// hash is equal for nodes that render the same objects, unless they mention any kind.
	hash [sha256.Size]byte
	// mentions has the kinds that the output may have.
	mentions mentions
	// hasRemoteKustomization says that a remote base may hold a Flux Kustomization.
	hasRemoteKustomization bool
}

// footprintOf fetches the node's files, and reads those that it can use.
func (w *walk) footprintOf(ctx context.Context, n *node) (footprint, error) {
	settings, err := json.Marshal([]any{n.inputs.spec, valuesOnly(n.inputs.variables), textsOnly(n.inputs.values)})
	if err != nil {
		return footprint{}, err
	}
	artifact, err := w.fetchFor(ctx, n)
	if _, isFailure := errors.AsType[*stages.Failure](err); isFailure || n.isResourceSet() {
		return footprint{mentions: mentions{anyKind: true}}, nil
	}
	if err != nil {
		return footprint{}, err
	}
	index, err := w.indexOf(ctx, artifact.Tree)
	if err != nil {
		return footprint{}, err
	}
	if n.isRelease() {
		found := footprint{hash: sha256.Sum256(fmt.Append(settings, artifact)), mentions: mentionsIn(strings.ReplaceAll(string(settings), `\"`, `"`))}
		for _, file := range index.Tree.Files {
			maps.Copy(found.mentions, w.mentionsOf(index, file))
		}
		return found, nil
	}
	folders := []string{n.path()}
	for _, component := range n.inputs.spec.Kustomization.Components {
		folders = append(folders, path.Join(n.path(), component))
	}
	found, _, err := w.footprintOfBuild(ctx, artifact.Tree, folders)
	found.hash = sha256.Sum256(append(settings, found.hash[:]...))
	return found, err
}

// footprintOfBuild covers the files that the builds of some folders of a tree can read, and returns those of the tree.
func (w *walk) footprintOfBuild(ctx context.Context, tree string, folders []string) (found footprint, set buildfiles.Set, _ error) {
	index, err := w.indexOf(ctx, tree)
	if err != nil {
		return found, set, err
	}
	set = index.Of(folders...)
	found.mentions = mentions{}
	if set.Unbounded {
		found.mentions[anyKind] = true
	}
	var content []byte
	for _, name := range set.Files {
		file, _ := index.Tree.File(name)
		content = fmt.Appendf(content, "%q%s", name, file.Digest)
		maps.Copy(found.mentions, w.mentionsOf(index, file))
	}
	for _, folder := range folders {
		content = fmt.Append(content, index.Tree.HasFolder(folder))
		if set.HasRemote && index.Of(folder).HasRemote {
			remotes := w.remotesOf(ctx, tree, folder)
			if remotes.err != nil {
				return found, set, remotes.err
			}
			content = append(content, remotes.digests...)
			maps.Copy(found.mentions, remotes.mentions)
			found.hasRemoteKustomization = found.hasRemoteKustomization || remotes.mentions.has("Kustomization")
		}
	}
	found.hash = sha256.Sum256(content)
	return found, set, nil
}

// valuesOnly leaves out the positions, since a moved line changes no object.
func valuesOnly(variables stages.Variables) stages.Variables {
	variables.Values = maps.Clone(variables.Values)
	for name, variable := range variables.Values {
		variable.At = stages.Position{}
		variables.Values[name] = variable
	}
	return variables
}

func textsOnly(values []stages.ValuesText) (texts []string) {
	for _, value := range values {
		texts = append(texts, value.Text)
	}
	return texts
}

func (b *Batch) indexOf(ctx context.Context, digest string) (*buildfiles.Index, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.indexes[digest] != nil {
		return b.indexes[digest], nil
	}
	content := b.previewer.NewInputs().Content
	tree, err := stages.GetTree(ctx, content, digest)
	if err != nil {
		return nil, err
	}
	b.indexes[digest] = &buildfiles.Index{Tree: tree, Read: func(file string) string {
		encoded, err := tree.Read(ctx, content, file)
		if err != nil {
			b.previewer.abort(err) // the store in memory has failed
		}
		text, _ := filetree.Text(encoded) // a binary file mentions nothing
		return text
	}}
	return b.indexes[digest], nil
}

// Index returns the files of a checkout's folder, after Flux's ignore rules. A render of that folder does not read them again.
func (b *Batch) Index(ctx context.Context, root string) (*buildfiles.Index, error) {
	w := b.newWalk(Options{Root: root})
	artifact, err := w.fetch(ctx, w.checkout(nil))
	if err != nil {
		return nil, err
	}
	return b.indexOf(ctx, artifact.Tree)
}
