// Package limits bounds the memory and disk that one source can use. The constants are the limits; [Budget] and
// [Reader] enforce them on a walk and on a stream.
package limits

import (
	"io"
	"strings"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"

	"github.com/sluice-gitops/sluice/stages/fetch/internal/failure"
)

// Limits on what is left of a source after its ignore rules.
const (
	MaxFileSize = 128 << 20
	MaxTreeSize = 1 << 30
	MaxFiles    = 200_000
)

// Limits on a source as a whole.
const (
	// MaxEntries counts folders too: a few Git objects can describe billions.
	MaxEntries  = 1_000_000
	maxDepth    = 256
	MaxDownload = 2 << 30
	MaxUnpacked = 4 << 30
	// maxNames bounds the bytes of all paths together, which are held in memory.
	maxNames = 128 << 20
)

// Limits on a Git repository.
const (
	MaxRefsSize   = 128 << 20
	MaxGitObjects = 2_000_000
	MaxSubmodules = 256
)

// IgnoreAdvice tells the user how to make a source smaller.
const IgnoreAdvice = "leave out what is not deployed, with .sourceignore or spec.ignore"

// Errorf returns the permanent failure for a source that is over a limit.
func Errorf(format string, args ...any) error {
	return failure.Newf(sourcev1.ArchiveOperationFailedReason, format, args...)
}

// Budget bounds a walk over a source.
type Budget struct{ Entries, names int }

// Visit counts one file or folder, and fails once the source is over a limit.
func (b *Budget) Visit(path string) error {
	b.Entries++
	if b.Entries > MaxEntries {
		return Errorf("the source has over %d files and folders", MaxEntries)
	}
	b.names += len(path)
	if b.names > maxNames {
		return Exceeded("the length of the source's paths", maxNames)
	}
	if strings.Count(path, "/") > maxDepth {
		return Errorf("the source's folders are nested over %d deep", maxDepth)
	}
	return nil
}

// LimitedReader fails past its limit, where [io.LimitReader] would report a normal end.
type LimitedReader struct {
	io.ReadCloser
	What        string
	Limit, Size int64
}

// Reader returns a reader that fails after size bytes. what names the content in the error.
func Reader(from io.ReadCloser, size int64, what string) io.ReadCloser {
	return &LimitedReader{ReadCloser: from, What: what, Limit: size}
}

func (l *LimitedReader) Read(buffer []byte) (int, error) {
	n, err := l.ReadCloser.Read(buffer)
	l.Size += int64(n)
	if l.Size > l.Limit {
		return 0, Exceeded(l.What, l.Limit)
	}
	return n, err
}

// Exceeded returns the failure for what is over a limit in bytes.
func Exceeded(what string, limit int64) error {
	return Errorf("%s is over the limit of %d MiB", what, limit>>20)
}

// ReadFile reads content that will be stored as one file. It checks the declared size before reading.
func ReadFile(from io.Reader, declaredSize int64, what string) ([]byte, error) {
	if declaredSize > MaxFileSize {
		return nil, Exceeded(what, MaxFileSize)
	}
	return io.ReadAll(Reader(io.NopCloser(from), MaxFileSize, what))
}
