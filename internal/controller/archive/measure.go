package archive

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"

	"k8s.io/utils/lru"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
)

// remembered is how many trees a poll can find unchanged without packing them again.
const remembered = 8192

// Measuring returns a fetch stage that also fills [stages.ArchiveSlot] for a source of Sluice's own.
func Measuring(fetch stages.Stage) stages.Stage {
	known := lru.New(remembered)
	segments := &segmentCache{}
	return stages.Func(func(ctx context.Context, job *stages.Job) (stages.Result, error) {
		result, err := fetch.Run(ctx, job)
		if err != nil {
			return result, err
		}
		source, err := stages.SourceSlot.Get(ctx, job.Payloads)
		isMirrored := source.Tarball != nil && source.Tarball.Keep == nil
		if err != nil || source.Artifact != nil || isMirrored {
			return result, err
		}
		return result, measure(ctx, job.Payloads, known, segments)
	})
}

func measure(ctx context.Context, payloads *stages.Payloads, known *lru.Cache, segments *segmentCache) error {
	details, err := stages.SourceDetailsSlot.Get(ctx, payloads)
	if err != nil && !errors.Is(err, stages.ErrEmptySlot) {
		return err
	}
	bare := sourcespec.Archive{Tree: stages.TreeSlot.Digest(payloads), Layer: details.Archive, File: details.File}
	cached, _ := known.Get(bare)
	measured, found := cached.(sourcespec.Archive)
	if !found {
		measured, err = pack(ctx, bare, payloads.Content, segments)
		if err != nil {
			return fmt.Errorf("packing the artifact: %w", err)
		}
		known.Add(bare, measured)
	}
	return stages.ArchiveSlot.Put(ctx, payloads, measured)
}

// pack chooses how an archive is compressed, and adds its digest and size.
func pack(ctx context.Context, a sourcespec.Archive, content stages.Content, segments *segmentCache) (sourcespec.Archive, error) {
	if a.Layer == "" && a.File == "" {
		tree, err := stages.GetTree(ctx, content, a.Tree)
		if err != nil {
			return a, err
		}
		a.Segmented = len(segmentsOf(tree)) > 1
	}
	packed := &meter{hash: sha256.New()}
	err := write(ctx, packed, a, content, segments)
	a.Digest = fmt.Sprintf("sha256:%x", packed.hash.Sum(nil))
	a.Size = packed.size
	return a, err
}

type meter struct {
	hash hash.Hash
	size int64
}

func (m *meter) Write(data []byte) (int, error) {
	m.size += int64(len(data))
	return m.hash.Write(data)
}
