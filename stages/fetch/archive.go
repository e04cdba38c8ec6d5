package fetch

import (
	"archive/tar"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"

	"github.com/sluice-gitops/sluice/stages/kit/filetree"
)

// errNoArchive means that a download is not a tar archive in gzip.
var errNoArchive = errors.New("it is no tar+gzip archive")

// unpack lists a tar+gzip archive. The entries can be read until the fetch ends.
func (f *fetcher) unpack(ctx context.Context, archive io.Reader) ([]entry, error) {
	return f.unpackAs(ctx, archive, func(name string) string { return name })
}

// unpackAs is unpack with other names for the entries.
func (f *fetcher) unpackAs(ctx context.Context, archive io.Reader, rename func(string) string) ([]entry, error) {
	unzipped, err := gzip.NewReader(archive)
	if err != nil {
		return nil, brokenArchive(fmt.Errorf("%w: %w", errNoArchive, err))
	}
	spool, err := f.spool()
	if err != nil {
		return nil, err
	}
	var entries []entry
	var walked budget
	for reader := tar.NewReader(limit(unzipped, maxUnpacked, "the unpacked archive")); ctx.Err() == nil; {
		header, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return entries, nil
		}
		if err != nil && walked.entries == 0 {
			err = fmt.Errorf("%w: %w", errNoArchive, err)
		}
		if err != nil {
			return nil, brokenArchive(err)
		}
		name, err := treePath(rename(header.Name))
		if err := errors.Join(err, walked.visit(header.Name)); err != nil {
			return nil, err
		}
		switch {
		case name == ".":
		case header.Typeflag == tar.TypeSymlink, header.Typeflag == tar.TypeLink:
			entries = append(entries, entry{path: name, omit: filetree.OmitSymlink})
		case header.Typeflag == tar.TypeReg, header.Typeflag == tar.TypeGNUSparse:
			file, err := spoolFile(spool, name, header, reader)
			if err != nil {
				return nil, err
			}
			entries = append(entries, file)
		}
	}
	return nil, context.Cause(ctx)
}

func spoolFile(spool *spool, name string, header *tar.Header, content io.Reader) (entry, error) {
	if err := spool.fits(header.Size); err != nil {
		return entry{}, err
	}
	part, err := spool.add(content)
	if errors.Is(err, io.ErrUnexpectedEOF) {
		err = brokenArchive(err)
	}
	open := func() (io.ReadCloser, error) { return spool.open(part), nil }
	return entry{path: name, size: part.size, executable: header.Mode&0o111 != 0, open: open}, err
}

func brokenArchive(err error) error {
	return failf(sourcev1.ArchiveOperationFailedReason, "unpacking: %w", err)
}

// treePath cleans the name of an archive's entry or a bucket's object, and refuses one that leads out.
func treePath(name string) (string, error) {
	if path.IsAbs(name) || slices.Contains(strings.FieldsFunc(name, func(r rune) bool { return r == '/' || r == '\\' }), "..") {
		return "", failf(sourcev1.InvalidPathReason, "%q is a path outside the source", name)
	}
	return path.Clean(name), nil
}
