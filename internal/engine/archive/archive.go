// Package archive offers a source's tree as the tar.gz that Flux's controllers
// download. The bytes are never kept: one tree always packs to the same ones.
package archive

import (
	"archive/tar"
	"compress/gzip"
	"context"
	"io"

	"github.com/sluice-gitops/sluice/internal/stages"
)

// Slot is the last output of a source's run.
const Slot stages.Slot[Archive] = "archive"

// EarlierSlot is an input of a source's run. Its controller keeps more there, but nothing else that names a payload.
const EarlierSlot stages.Slot[Earlier] = "earlier"

// Earlier has the last good archive from before a run.
type Earlier struct {
	Kept Archive `json:"kept"`
}

// Archive describes the bytes that stand for one tree.
type Archive struct {
	// Tree is the digest of a stored [stages.Tree].
	Tree string `json:"tree"`
	// Layer is the digest of a stored OCI layer, chart package or index, to serve in place of the tree.
	Layer string `json:"layer,omitempty"`

	// Digest is the plain SHA-256 of the bytes, as status.artifact has it.
	Digest string `json:"digest"`
	Size   int64  `json:"size"`
}

func (a Archive) write(ctx context.Context, out io.Writer, content stages.Content) error {
	if a.Layer != "" {
		layer, err := content.Get(ctx, a.Layer)
		if err == nil {
			_, err = out.Write(layer)
		}
		return err
	}
	tree, err := stages.GetTree(ctx, content, a.Tree)
	if err != nil {
		return err
	}
	compressed := gzip.NewWriter(out)
	files := tar.NewWriter(compressed)
	for _, file := range tree.Files {
		if err := writeFile(ctx, files, content, file); err != nil {
			return err
		}
	}
	if err := files.Close(); err != nil {
		return err
	}
	return compressed.Close()
}

// writeFile gives a file no time and no owner.
func writeFile(ctx context.Context, files *tar.Writer, content stages.Content, file stages.File) error {
	data, err := content.Get(ctx, file.Digest)
	if err != nil {
		return err
	}
	header := &tar.Header{Typeflag: tar.TypeReg, Name: file.Path, Size: int64(len(data)), Mode: 0o600}
	if file.Executable {
		header.Mode = 0o700
	}
	if err := files.WriteHeader(header); err != nil {
		return err
	}
	_, err = files.Write(data)
	return err
}
