package preview

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/engine"
	"github.com/sluice-gitops/sluice/internal/buildfiles"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
	"github.com/sluice-gitops/sluice/store"
)

// mentions is the set of the kinds that some texts may make objects of.
type mentions map[string]bool

// anyKind is mentioned by a text whose kinds cannot be read off it.
const anyKind = "*"

var (
	// mentionedKind matches a kind in YAML or JSON, or the first character of something that stands for one.
	// It also matches a reference to a kind, which does no harm.
	mentionedKind      = regexp.MustCompile(`^kind["']?\s*:\s*(?:&\S+\s+)?["']?(\w+|[$*{<!|>])`)
	mentionedGenerator = regexp.MustCompile(`(?i)(configMap|secret)Generator`)
)

func mentionsIn(text string) mentions {
	found := mentions{}
	isHidden := false
	for _, rest := range strings.SplitAfter(text, "kind")[1:] { // the expression alone is slow on a large file
		if match := mentionedKind.FindStringSubmatch("kind" + rest[:min(len(rest), 120)]); match != nil {
			found[match[1]] = true
			isHidden = isHidden || strings.ContainsAny(match[1], "$*{<!|>")
		}
	}
	// An alias, a variable or a template can stand for any kind, but a Flux object's apiVersion would still show.
	found[anyKind] = found["ENC"] || (isHidden && strings.Contains(text, "fluxcd."))
	found["Kustomization"] = strings.Contains(text, "kustomize.toolkit.fluxcd.io/v")
	found[externalArtifactKind] = found[generatorKind]
	hasGenerator := strings.Contains(text, "enerator") && mentionedGenerator.MatchString(text)
	if hasGenerator || isHidden {
		found["ConfigMap"] = true
		found["Secret"] = true
	}
	maps.DeleteFunc(found, func(_ string, isMentioned bool) bool { return !isMentioned })
	return found
}

func (m mentions) has(kind string) bool { return m[kind] || m[anyKind] }

// once returns the value under key, which the first call computes.
func once[T any](known *sync.Map, key string, compute func() T) T {
	stored, found := known.Load(key)
	if !found {
		stored, _ = known.LoadOrStore(key, sync.OnceValue(compute))
	}
	return stored.(func() T)()
}

func (b *Batch) mentionsOf(index *buildfiles.Index, file filetree.File) mentions {
	return once(&b.mentions, file.Digest, func() mentions { return mentionsIn(index.Read(file.Path)) })
}

// remoteFiles describes the remote bases and files of a build.
type remoteFiles struct {
	mentions mentions
	// digests covers their content.
	digests string
	err     error
}

// remotesOf fetches what a folder's build reads by URL, and builds nothing. A build that --offline would skip makes no object.
func (w *walk) remotesOf(ctx context.Context, tree, folder string) remoteFiles {
	return once(&w.remotes, fmt.Sprint(tree, folder, w.Offline, w.Bases), func() (found remoteFiles) {
		found.mentions = mentions{}
		spec := stages.Spec{Preview: true, Offline: w.Offline}
		spec.Kustomization.Path = folder
		payloads := w.previewer.engine.NewPayloads()
		key := bus.Key{Cluster: store.LocalCluster, Kind: "Remotes", Namespace: Checkout, Name: strconv.FormatInt(w.remoteRuns.Add(1), 10)}
		var last store.Entry
		found.err = errors.Join(w.putBases(ctx, payloads), stages.SpecSlot.Put(ctx, payloads, spec),
			stages.SourceSlot.Put(ctx, payloads, sourcespec.Source{Artifact: &filetree.Artifact{Tree: tree}}))
		if found.err == nil {
			last, found.err = w.previewer.run(ctx, engine.Plan{Object: key, Route: []stages.Name{stages.Fetch}, Inputs: payloads})
		}
		if last.Outcome == store.Succeeded {
			found.err = w.readRemotes(ctx, w.previewer.engine.Payloads(last), &found)
		} else if last.Reason != stages.OfflineReason {
			found.mentions[anyKind] = true // so that the run is tried, and reports the failure
		}
		return found
	})
}

func (b *Batch) readRemotes(ctx context.Context, payloads *stages.Payloads, found *remoteFiles) error {
	remotes, err := stages.RemotesSlot.Get(ctx, payloads)
	if err != nil && !errors.Is(err, stages.ErrEmptySlot) {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(remotes.Pins)) {
		index, err := b.indexOf(ctx, remotes.Pins[name].Tree)
		if err != nil {
			return err
		}
		found.digests += remotes.Pins[name].Tree
		for _, file := range index.Tree.Files {
			if len(index.Tree.Files) == 1 || slices.Contains([]string{".yaml", ".yml", ".json", ""}, path.Ext(file.Path)) {
				maps.Copy(found.mentions, b.mentionsOf(index, file))
			}
		}
	}
	return nil
}
