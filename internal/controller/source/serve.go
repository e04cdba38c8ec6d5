package source

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"net/http"
	"path"
	"slices"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/archive"
	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
)

// Handler serves the current artifact of each source that Sluice fetches.
func Handler(env *controller.Env) http.Handler {
	find := func(ctx context.Context, wanted string) (sourcespec.Archive, error) {
		return findArchive(ctx, env, wanted)
	}
	return archive.Handler(env.Engine.NewPayloads().Content, find)
}

// artifactPath holds the digest, so only a reader of the status can name it.
func artifactPath(view sourcespec.View, artifact sourcespec.StoredArtifact) string {
	file := fmt.Sprintf(view.Kind.File, strings.TrimPrefix(artifact.Digest, "sha256:"))
	return path.Join(strings.ToLower(view.Kind.Name), view.GetNamespace(), view.GetName(), file)
}

func findArchive(ctx context.Context, env *controller.Env, wanted string) (sourcespec.Archive, error) {
	parts := strings.Split(wanted, "/")
	kinds := sourcespec.Kinds()
	i := slices.IndexFunc(kinds, func(kind sourcespec.Kind) bool { return strings.ToLower(kind.Name) == parts[0] })
	if i < 0 || len(parts) != 4 {
		return sourcespec.Archive{}, fs.ErrNotExist
	}
	view, found, err := getFetched(ctx, env, controller.NewRef(kinds[i].Name, parts[1], parts[2]))
	if !found {
		return sourcespec.Archive{}, cmp.Or(err, fs.ErrNotExist)
	}
	known, err := readRecord(ctx, env, view)
	if err != nil {
		return sourcespec.Archive{}, err
	}
	current := []sourcespec.StoredArtifact{known.artifact}
	if known.earlier.Kept.Version() == sourcespec.VersionOf(view.GetArtifact()) {
		current = append(current, known.earlier.Kept) // the status has yet to catch up with the log
	}
	for _, artifact := range current {
		if artifact.Exists() && artifactPath(view, artifact) == wanted {
			return artifact.Archive, nil
		}
	}
	return sourcespec.Archive{}, fs.ErrNotExist
}

// getFetched is [Get] for a source that this process fetches. As in Flux, a source in another shard is not found.
func getFetched(ctx context.Context, env *controller.Env, ref controller.Ref) (_ sourcespec.View, found bool, err error) {
	view, err := Get(ctx, env, ref)
	return view, err == nil && env.Options.Scope.Fetches(view), client.IgnoreNotFound(err)
}
