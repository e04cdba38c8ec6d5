package session

import (
	"archive/tar"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"path"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"

	"github.com/sluice-gitops/sluice/stages/fetch/internal/failure"
	"github.com/sluice-gitops/sluice/stages/fetch/internal/limits"
	"github.com/sluice-gitops/sluice/stages/fetch/internal/snapshot"
	"github.com/sluice-gitops/sluice/stages/fetch/internal/spool"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
)

// ErrNotArchive means that a download is not a tar archive in gzip.
var ErrNotArchive = errors.New("it is no tar+gzip archive")

// Unpack lists a tar+gzip archive. The entries can be read until the fetch ends.
func (s *Session) Unpack(ctx context.Context, archive io.Reader) ([]snapshot.Entry, error) {
	return s.UnpackAs(ctx, archive, func(name string) string { return name })
}

// UnpackAs is like [Session.Unpack], and passes each entry's name through rename.
func (s *Session) UnpackAs(ctx context.Context, archive io.Reader, rename func(string) string) ([]snapshot.Entry, error) {
	unzipped, err := gzip.NewReader(archive)
	if err != nil {
		return nil, brokenArchive(fmt.Errorf("%w: %w", ErrNotArchive, err))
	}
	spool, err := s.NewSpool()
	if err != nil {
		return nil, err
	}
	var entries []snapshot.Entry
	var folders []string
	var walked limits.Budget
	for reader := tar.NewReader(limits.Reader(unzipped, limits.MaxUnpacked, "the unpacked archive")); ctx.Err() == nil; {
		header, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return append(entries, emptyFolders(folders, entries)...), nil
		}
		if err != nil && walked.Entries == 0 {
			err = fmt.Errorf("%w: %w", ErrNotArchive, err)
		}
		if err != nil {
			return nil, brokenArchive(err)
		}
		name, err := snapshot.CleanPath(rename(header.Name))
		if err := errors.Join(err, walked.Visit(header.Name)); err != nil {
			return nil, err
		}
		switch {
		case name == ".":
		case header.Typeflag == tar.TypeDir:
			folders = append(folders, name)
		case header.Typeflag == tar.TypeSymlink, header.Typeflag == tar.TypeLink:
			entries = append(entries, snapshot.Entry{Path: name, Omit: filetree.OmitSymlink})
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

// emptyFolders returns an entry for each of folders that holds nothing. Flux renders such a spec.path as no objects.
func emptyFolders(folders []string, entries []snapshot.Entry) (empty []snapshot.Entry) {
	isUsed := map[string]bool{}
	useParents := func(name string) {
		for parent := path.Dir(name); !isUsed[parent]; parent = path.Dir(parent) {
			isUsed[parent] = true
		}
	}
	for _, entry := range entries {
		isUsed[entry.Path] = true
		useParents(entry.Path)
	}
	for _, folder := range folders {
		useParents(folder)
	}
	for _, folder := range folders {
		if !isUsed[folder] {
			empty = append(empty, snapshot.Entry{Path: folder, Omit: filetree.OmitEmpty})
		}
	}
	return empty
}

func spoolFile(spool *spool.Spool, name string, header *tar.Header, content io.Reader) (snapshot.Entry, error) {
	if err := spool.Fits(header.Size); err != nil {
		return snapshot.Entry{}, err
	}
	part, err := spool.Add(content)
	if errors.Is(err, io.ErrUnexpectedEOF) {
		err = brokenArchive(err)
	}
	open := func() (io.ReadCloser, error) { return spool.Open(part), nil }
	return snapshot.Entry{Path: name, Size: part.Size, Executable: header.Mode&0o111 != 0, Open: open}, err
}

func brokenArchive(err error) error {
	return failure.Newf(sourcev1.ArchiveOperationFailedReason, "unpacking: %w", err)
}
