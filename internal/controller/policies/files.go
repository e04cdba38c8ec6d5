package policies

import (
	"cmp"
	"context"
	"errors"
	"path"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/decision"
	"github.com/sluice-gitops/sluice/internal/controller/policy"
	"github.com/sluice-gitops/sluice/internal/controller/prune"
	"github.com/sluice-gitops/sluice/internal/controller/source"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
	"github.com/sluice-gitops/sluice/store"
)

// offer is what a source has now. It has no artifact if the source has none, or is not there.
type offer struct {
	prune.SourceState
	artifact filetree.Artifact
	// arrived is when the source got the artifact.
	arrived time.Time
}

func (o *offer) exists() bool { return o.artifact.Tree != "" }

func (s *Survey) offerOf(ctx context.Context, ref controller.Ref) (*offer, error) {
	if known := s.offers[ref]; known != nil {
		return known, nil
	}
	offered := &offer{}
	s.offers[ref] = offered
	view, err := source.Get(ctx, s.env, ref)
	if err == nil {
		offered.artifact, _, err = source.Artifact(ctx, s.env, view)
		offered.SourceState = prune.SourceState{Kind: ref.Kind, Name: ref.ObjectKey, Upstream: view.Upstream, Revision: offered.artifact.Revision, Stuck: isHalted(view.Object, view.Suspended)}
		offered.arrived = time.Now() // the log may be ahead of the status
		if shown := view.GetArtifact(); shown != nil && shown.Revision == offered.Revision {
			offered.arrived = shown.LastUpdateTime.Time
		}
	}
	if _, isNotReady := errors.AsType[*decision.NotReadyError](err); isNotReady || apierrors.IsNotFound(err) {
		return offered, nil
	}
	return offered, err
}

// shownTree returns the digest of the files that a source's status speaks of, or "". It reads the log once for each artifact.
func (s *Survey) shownTree(ctx context.Context, ref controller.Ref) (string, error) {
	view, err := source.Get(ctx, s.env, ref)
	if err != nil || view.GetArtifact() == nil {
		return "", client.IgnoreNotFound(err)
	}
	key := shownTreeKey{view.GetUID(), sourcespec.VersionOf(view.GetArtifact())}
	known, _ := s.env.PolicyFiles.Get(key)
	if tree, found := known.(string); found {
		return tree, nil
	}
	offered, err := s.offerOf(ctx, ref)
	if err != nil {
		return "", err
	}
	if offered.Revision == key.version.Revision {
		s.env.PolicyFiles.Add(key, offered.artifact.Tree)
	}
	return offered.artifact.Tree, nil
}

// commitFor returns the commit behind the change, as the users of a source get it, or nil if they do not get it.
// It is another source's offer if this one has yet to fetch it.
func (s *Survey) commitFor(ctx context.Context, ref controller.Ref) (*offer, error) {
	if commit, isKnown := s.commits[ref]; isKnown {
		return commit, nil
	}
	commit, err := s.findCommit(ctx, ref)
	if err == nil {
		s.commits[ref] = commit
	}
	return commit, err
}

func (s *Survey) findCommit(ctx context.Context, ref controller.Ref) (*offer, error) {
	view, err := source.Get(ctx, s.env, ref)
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	var commit *offer
	for _, origin := range s.origins {
		isSame := origin.Kind == ref.Kind && origin.Name == ref.ObjectKey
		sharesUpstream := view.Upstream != "" && view.Upstream == origin.Upstream
		if !isSame && !sharesUpstream {
			continue
		}
		own, err := s.offerOf(ctx, ref)
		if err != nil {
			return nil, err
		}
		commit = cmp.Or(commit, own)
		if !commit.exists() || commit.isBehind(origin) {
			commit = origin
		}
	}
	return commit, nil
}

// isBehind takes two offers of one upstream. Their times have whole seconds.
func (o *offer) isBehind(other *offer) bool {
	return o.Revision != other.Revision && !o.arrived.After(other.arrived)
}

// treeOf returns no files for "", and for a tree that the store has lost.
func treeOf(ctx context.Context, env *controller.Env, digest string) (filetree.Tree, error) {
	if digest == "" {
		return filetree.Tree{}, nil
	}
	tree, err := stages.GetTree(ctx, env.Engine.NewPayloads().Content, digest)
	if store.Lost(err) {
		return filetree.Tree{}, nil
	}
	return tree, err
}

// policyFilesOf lists the files of a tree that have a ChangePolicy. It reads none of them.
func policyFilesOf(ctx context.Context, env *controller.Env, digest string) ([]string, error) {
	return cached(env, policyFilesKey{digest}, func() (paths []string, _ error) {
		tree, err := treeOf(ctx, env, digest)
		for _, file := range tree.Files {
			if file.HasPolicy {
				paths = append(paths, file.Path)
			}
		}
		return paths, err
	})
}

// draftFilesOf is [policy.DraftFiles] for a stored tree.
func draftFilesOf(ctx context.Context, env *controller.Env, digest string, spec *api.KustomizationSpec) ([]policy.DraftFile, error) {
	key := draftFilesKey{digest, spec.Path + "\n" + strings.Join(spec.Components, "\n")}
	return cached(env, key, func() ([]policy.DraftFile, error) {
		tree, err := treeOf(ctx, env, digest)
		files := policy.DraftFiles(tree, spec, func(file filetree.File) policy.Manifest {
			manifest, readErr := cached(env, manifestKey{file.Digest, path.Base(file.Path)}, func() (policy.Manifest, error) {
				content, err := tree.Read(ctx, env.Engine.NewPayloads().Content, file.Path)
				return policy.ParseManifest(file.Path, content), err
			})
			if !store.Lost(readErr) {
				err = cmp.Or(err, readErr)
			}
			return manifest
		})
		return files, err
	})
}
