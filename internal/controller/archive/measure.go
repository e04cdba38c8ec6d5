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
	return stages.Func(func(ctx context.Context, job *stages.Job) (stages.Result, error) {
		result, err := fetch.Run(ctx, job)
		if err != nil {
			return result, err
		}
		source, err := stages.SourceSlot.Get(ctx, job.Payloads)
		if err != nil || source.Artifact != nil || source.Tarball != nil {
			return result, err
		}
		return result, measure(ctx, job.Payloads, known)
	})
}

func measure(ctx context.Context, payloads *stages.Payloads, known *lru.Cache) error {
	details, err := stages.SourceDetailsSlot.Get(ctx, payloads)
	if err != nil && !errors.Is(err, stages.ErrEmptySlot) {
		return err
	}
	bare := sourcespec.Archive{Tree: stages.TreeSlot.Digest(payloads), Layer: details.Archive}
	cached, _ := known.Get(bare)
	measured, found := cached.(sourcespec.Archive)
	if !found {
		packed := &meter{hash: sha256.New()}
		if err := write(ctx, packed, bare, payloads.Content); err != nil {
			return fmt.Errorf("packing the artifact: %w", err)
		}
		measured = sourcespec.Archive{Tree: bare.Tree, Layer: bare.Layer, Digest: fmt.Sprintf("sha256:%x", packed.hash.Sum(nil)), Size: packed.size}
		known.Add(bare, measured)
	}
	return stages.ArchiveSlot.Put(ctx, payloads, measured)
}

type meter struct {
	hash hash.Hash
	size int64
}

func (m *meter) Write(data []byte) (int, error) {
	m.size += int64(len(data))
	return m.hash.Write(data)
}
