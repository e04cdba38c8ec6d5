// Package archive offers a source's tree as the tar.gz that Flux's controllers
// download. The store never has the bytes: one tree always packs to the same ones.
package archive

import (
	"archive/tar"
	"compress/gzip"
	"context"
	"io"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
)

// write takes a large tree's segments from cache, which may be nil.
func write(ctx context.Context, out io.Writer, a sourcespec.Archive, content stages.Content, cache *segmentCache) error {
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
	switch {
	case a.File != "":
		data, err := tree.Read(ctx, content, a.File)
		if err == nil {
			_, err = out.Write(data)
		}
		return err
	case a.Segmented:
		return writeSegmented(ctx, out, tree, content, cache)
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
func writeFile(ctx context.Context, files *tar.Writer, content stages.Content, file filetree.File) error {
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
