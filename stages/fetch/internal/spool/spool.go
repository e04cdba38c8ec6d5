// Package spool keeps downloads in a temporary file instead of in memory. Start at [New].
package spool

import (
	"io"
	"os"

	"github.com/sluice-gitops/sluice/stages/fetch/internal/limits"
)

// Spool is an append-only temporary file. The file is unlinked, so a source cannot choose a path on the disk, and
// nothing outlives the process.
type Spool struct {
	file *os.File
	Size int64
}

// New returns an empty spool, which the caller must close.
func New() (*Spool, error) {
	file, err := os.CreateTemp("", "sluice-")
	if err != nil {
		return nil, err
	}
	_ = os.Remove(file.Name()) // only Windows refuses, and there the file stays
	return &Spool{file: file}, nil
}

// Close frees the file.
func (s *Spool) Close() { _ = s.file.Close() }

func (s *Spool) Write(data []byte) (int, error) {
	if err := s.Fits(int64(len(data))); err != nil {
		return 0, err
	}
	n, err := s.file.Write(data)
	s.Size += int64(n)
	return n, err
}

// Fits returns an error if size more bytes would pass the limit. Call it with a declared size, before unpacking.
func (s *Spool) Fits(size int64) error {
	if size < 0 || size > limits.MaxUnpacked-s.Size {
		return limits.Errorf("the source unpacks to over %d MiB", limits.MaxUnpacked>>20)
	}
	return nil
}

// Span is a part of a spool.
type Span struct {
	Offset int64
	Size   int64
}

// Add appends the reader's content.
func (s *Spool) Add(from io.Reader) (Span, error) {
	start := s.Size
	size, err := io.Copy(s, from)
	return Span{start, size}, err
}

// Open returns a reader for a part. Several may be in use at once.
func (s *Spool) Open(part Span) io.ReadCloser {
	return io.NopCloser(io.NewSectionReader(s.file, part.Offset, part.Size))
}

// Read returns a part's content.
func (s *Spool) Read(part Span) ([]byte, error) {
	data := make([]byte, part.Size)
	_, err := io.ReadFull(s.Open(part), data)
	return data, err
}
