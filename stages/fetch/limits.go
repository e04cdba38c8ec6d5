package fetch

import (
	"io"
	"strings"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
)

// Limits on what is left of a source after its ignore rules.
const (
	maxFileSize = 128 << 20
	maxTreeSize = 1 << 30
	maxFiles    = 200_000
)

// Limits on a source as a whole.
const (
	// maxEntries counts folders too: a few Git objects can describe billions.
	maxEntries  = 1_000_000
	maxDepth    = 256
	maxDownload = 2 << 30
	maxUnpacked = 4 << 30
	// maxNames bounds the bytes of all paths together, which are held in memory.
	maxNames = 128 << 20
)

// Limits on a Git repository.
const (
	maxRefsSize   = 128 << 20
	maxGitObjects = 2_000_000
	maxSubmodules = 256
)

const ignoreAdvice = "leave out what is not deployed, with .sourceignore or spec.ignore"

func tooLarge(format string, args ...any) error {
	return failf(sourcev1.ArchiveOperationFailedReason, format, args...)
}

// checkSizes refuses a tree by its listing, before any of it is read.
func checkSizes(files []entry) error {
	if len(files) > maxFiles {
		return tooLarge("the source has %d files, and the limit is %d: %s", len(files), maxFiles, ignoreAdvice)
	}
	var total int64
	for _, file := range files {
		if file.size > maxFileSize {
			return tooLarge("%s is over the limit of %d MiB for a file: %s", file.path, maxFileSize>>20, ignoreAdvice)
		}
		total += file.size
	}
	if total > maxTreeSize {
		return tooLarge("the source has %d MiB of files, and the limit is %d: %s", total>>20, maxTreeSize>>20, ignoreAdvice)
	}
	return nil
}

// budget bounds a walk over a source.
type budget struct{ entries, names int }

func (b *budget) visit(path string) error {
	if b.entries++; b.entries > maxEntries {
		return tooLarge("the source has over %d files and folders", maxEntries)
	}
	if b.names += len(path); b.names > maxNames {
		return overLimit("the length of the source's paths", maxNames)
	}
	if strings.Count(path, "/") > maxDepth {
		return tooLarge("the source's folders are nested over %d deep", maxDepth)
	}
	return nil
}

// limited fails past its limit, where io.LimitReader would end quietly.
type limited struct {
	io.ReadCloser
	what        string
	limit, size int64
}

func limit(from io.ReadCloser, size int64, what string) io.ReadCloser {
	return &limited{ReadCloser: from, what: what, limit: size}
}

func (l *limited) Read(buffer []byte) (int, error) {
	n, err := l.ReadCloser.Read(buffer)
	if l.size += int64(n); l.size > l.limit {
		return 0, overLimit(l.what, l.limit)
	}
	return n, err
}

func overLimit(what string, limit int64) error {
	return tooLarge("%s is over the limit of %d MiB", what, limit>>20)
}
