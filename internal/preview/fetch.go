package preview

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/engine"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
	"github.com/sluice-gitops/sluice/store"
)

// fetch is one source's run, shared by all the Kustomizations that use it.
type fetch func() (filetree.Artifact, error)

// fetch returns the source's tree, or a [stages.Failure] if the source cannot be fetched.
func (w *walk) fetch(ctx context.Context, s source) (filetree.Artifact, error) {
	if s.copies != nil {
		return w.assemble(ctx, s)
	}
	var err error
	s.fetched, err = w.withIncludes(ctx, s)
	if err != nil {
		return filetree.Artifact{}, err
	}
	identity, err := json.Marshal([]any{s.name, s.fetched, s.standIns, s.missing})
	if err != nil {
		return filetree.Artifact{}, err
	}
	w.mu.Lock()
	shared := w.fetches[string(identity)]
	if shared == nil {
		key := bus.Key{Cluster: store.LocalCluster, Kind: "Source", Namespace: s.name, Name: strconv.Itoa(len(w.fetches))}
		shared = sync.OnceValues(func() (filetree.Artifact, error) { return w.runFetch(ctx, key, s) })
		w.fetches[string(identity)] = shared
	}
	w.mu.Unlock()
	return shared()
}

// withIncludes fetches what s includes, and returns a copy of its input that names those trees.
func (w *walk) withIncludes(ctx context.Context, s source) (sourcespec.Source, error) {
	var includes []sourcespec.Include
	for _, include := range s.includes {
		artifact, err := w.fetch(ctx, include.source)
		if err != nil {
			return sourcespec.Source{}, err
		}
		includes = append(includes, sourcespec.ResolveInclude(include.entry, artifact.Tree))
	}
	switch input := s.fetched; {
	case input.Git != nil:
		s.fetched.Git = new(*input.Git)
		s.fetched.Git.Includes = includes
	case input.Folder != nil:
		s.fetched.Folder = new(*input.Folder)
		s.fetched.Folder.Includes = includes
	}
	return s.fetched, nil
}

func (w *walk) runFetch(ctx context.Context, key bus.Key, s source) (filetree.Artifact, error) {
	payloads := w.previewer.engine.NewPayloads()
	if err := errors.Join(stages.SourceSlot.Put(ctx, payloads, s.fetched), stages.StandInsSlot.Put(ctx, payloads, s.standIns)); err != nil {
		return filetree.Artifact{}, err
	}
	last, err := w.previewer.run(ctx, engine.Plan{Object: key, Route: []stages.Name{stages.Fetch}, Inputs: payloads})
	if err != nil {
		return filetree.Artifact{}, err
	}
	if last.Outcome != store.Succeeded {
		return filetree.Artifact{}, stages.Fail(last.Reason, errors.New(s.withAdvice(last.Message)))
	}
	return filetree.Artifact{Revision: last.Revision, Tree: stages.TreeSlot.Digest(w.previewer.engine.Payloads(last))}, nil
}

// withAdvice adds to the message of a failed fetch what the user can do about it.
func (s source) withAdvice(message string) string {
	if s.name != Checkout {
		message = s.name + ": " + message
	}
	if len(s.missing) > 0 {
		message += "; it was tried without " + strings.Join(s.missing, " and ") + ", which the tree does not render in the clear"
	}
	isChartInTree := s.fetched.Chart != nil && s.fetched.Chart.Repository == nil
	if s.fetched.Folder == nil && !isChartInTree {
		message += fmt.Sprintf("; name a folder for it with --source %s=DIR", s.name)
	}
	return message
}

// putBases gives a run the files and folders that stand in for remote ones.
func (w *walk) putBases(ctx context.Context, inputs *stages.Payloads) error {
	standIns := sourcespec.StandIns{BaseTrees: map[string]string{}, Files: map[string][]byte{}}
	for url, local := range w.Bases {
		info, err := os.Stat(local)
		switch {
		case err != nil:
		case info.IsDir():
			var folder filetree.Artifact
			folder, err = w.fetch(ctx, source{name: local, fetched: sourcespec.Source{Folder: &sourcespec.Folder{Path: local}}})
			standIns.BaseTrees[url] = folder.Tree
		default:
			standIns.Files[url], err = os.ReadFile(local)
		}
		if err != nil {
			return err
		}
	}
	return stages.StandInsSlot.Put(ctx, inputs, standIns)
}
