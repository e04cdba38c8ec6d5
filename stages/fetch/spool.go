package fetch

import (
	"io"
	"os"
)

// spool keeps what a download unpacks to out of memory. Its file has no name, so
// a source cannot choose a path on the disk, and nothing outlives the process.
type spool struct {
	file *os.File
	size int64
}

func newSpool() (*spool, error) {
	file, err := os.CreateTemp("", "sluice-")
	if err != nil {
		return nil, err
	}
	_ = os.Remove(file.Name()) // only Windows refuses, and there the file stays
	return &spool{file: file}, nil
}

// spool returns one that lasts as long as the fetch.
func (f *fetcher) spool() (*spool, error) {
	s, err := newSpool()
	if err == nil {
		f.atEnd(s.close)
	}
	return s, err
}

func (s *spool) close() { _ = s.file.Close() }

func (s *spool) Write(data []byte) (int, error) {
	if err := s.fits(int64(len(data))); err != nil {
		return 0, err
	}
	n, err := s.file.Write(data)
	s.size += int64(n)
	return n, err
}

// fits refuses by a declared size, before anything is unpacked.
func (s *spool) fits(size int64) error {
	if size < 0 || size > maxUnpacked-s.size {
		return tooLarge("the source unpacks to over %d MiB", maxUnpacked>>20)
	}
	return nil
}

// span is a part of a spool.
type span struct{ offset, size int64 }

// add appends all that from holds.
func (s *spool) add(from io.Reader) (span, error) {
	start := s.size
	size, err := io.Copy(s, from)
	return span{start, size}, err
}

func (s *spool) open(part span) io.ReadCloser {
	return io.NopCloser(io.NewSectionReader(s.file, part.offset, part.size))
}

func (s *spool) read(part span) ([]byte, error) {
	data := make([]byte, part.size)
	_, err := io.ReadFull(s.open(part), data)
	return data, err
}
