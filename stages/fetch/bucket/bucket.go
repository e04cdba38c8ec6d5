// Package bucket fetches a Bucket from S3 or a server like it, from Google Cloud Storage, or from Azure Blob Storage.
// Start at [Fetch].
package bucket

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"slices"
	"strings"

	"github.com/fluxcd/pkg/sourceignore"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"

	"github.com/sluice-gitops/sluice/stages/fetch/internal/failure"
	"github.com/sluice-gitops/sluice/stages/fetch/internal/limits"
	"github.com/sluice-gitops/sluice/stages/fetch/internal/session"
	"github.com/sluice-gitops/sluice/stages/fetch/internal/snapshot"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
)

// maxAttempts applies to each request. The worker also retries the whole fetch.
const maxAttempts = 3

// storage is one bucket of one provider.
type storage interface {
	// address has no credentials.
	address() string
	list(ctx context.Context, prefix string) iter.Seq2[object, error]
	// open fails if an object with a version has been replaced, so that no other content passes for the revision's.
	// For an object that does not exist, the error wraps [fs.ErrNotExist].
	open(ctx context.Context, wanted object) (io.ReadCloser, error)
	// statusOf returns the status of the server's response, if err is one.
	statusOf(err error) int
}

type object struct {
	key string
	// etag is in the form that Flux puts in the revision.
	etag string
	// version is what the provider takes to pin the content.
	version string
	size    int64
}

// Fetch stores the objects of a Bucket that its ignore rules keep.
func Fetch(ctx context.Context, s *session.Session, source sourcespec.Bucket) (snapshot.Snapshot, error) {
	s.Namespace = source.Namespace
	spec := source.Spec
	network := s.WithSpecTimeout(ctx, spec.Timeout)
	from, err := connect(network, s, spec)
	if err != nil {
		return snapshot.Snapshot{}, err
	}
	entries, objects, err := list(network, from, spec)
	var tree snapshot.Snapshot
	if err == nil {
		tree, err = storeObjects(ctx, s, from, spec, entries, objects)
	}
	status := from.statusOf(err)
	if errors.Is(err, fs.ErrNotExist) {
		status = 0 // deleted since the listing, so a retry can succeed
	}
	return tree, failure.Classify(from.address(), sourcev1.BucketOperationFailedReason, status, err)
}

func connect(ctx context.Context, s *session.Session, spec sourcev1.BucketSpec) (storage, error) {
	route, err := s.RouteByRef(ctx, "spec.certSecretRef", spec.CertSecretRef, spec.ProxySecretRef)
	if err != nil {
		return nil, err
	}
	route.Insecure = spec.Insecure
	switch spec.Provider {
	case sourcev1.BucketProviderGoogle:
		return connectGoogle(ctx, s, spec, route)
	case sourcev1.BucketProviderAzure:
		return connectAzure(ctx, s, spec, route)
	}
	return connectS3(ctx, s, spec, route)
}

// storeObjects downloads objects and stores them with entries. The revision is Flux's: a digest of the objects'
// keys and ETags. As in Flux, spec.timeout starts again for the downloads.
func storeObjects(ctx context.Context, s *session.Session, from storage, spec sourcev1.BucketSpec, entries []snapshot.Entry, objects []object) (snapshot.Snapshot, error) {
	network := s.WithSpecTimeout(ctx, spec.Timeout)
	index := sha256.New()
	for _, listed := range objects {
		fmt.Fprintf(index, "%s %s\n", listed.key, listed.etag)
		name, err := snapshot.CleanPath(strings.TrimLeft(listed.key, "/"))
		if err != nil {
			return snapshot.Snapshot{}, err
		}
		open := func() (io.ReadCloser, error) { return from.open(network, listed) }
		entries = append(entries, snapshot.Entry{Path: name, Size: listed.size, Version: listed.key + " " + listed.etag, Open: open})
	}
	// The revision covers neither .sourceignore nor the ignored objects, so the cache key adds them.
	paths := make([]string, len(entries))
	for i, file := range entries {
		paths[i] = file.Path + file.Version
	}
	return s.Cached(ctx, s.Scope(from.address()), fmt.Sprintf("sha256:%x", index.Sum(nil)), paths, func() (snapshot.Listing, error) {
		return snapshot.Listing{Entries: entries, Concurrency: session.ConcurrentDownloads}, nil
	})
}

// list returns the entries that need no download, and the objects that are not ignored, sorted by key.
func list(ctx context.Context, from storage, spec sourcev1.BucketSpec) (entries []snapshot.Entry, kept []object, err error) {
	entries, rules, err := ignoreRules(ctx, from, spec.Ignore)
	if err != nil {
		return nil, nil, err
	}
	var walked limits.Budget
	for listed, err := range from.list(ctx, spec.Prefix) {
		if err := errors.Join(err, walked.Visit(listed.key)); err != nil {
			return nil, nil, err
		}
		switch {
		case strings.HasSuffix(listed.key, "/"), listed.key == sourceignore.IgnoreFile:
		case rules.Match(strings.Split(listed.key, "/"), false):
			entries = append(entries, snapshot.Entry{Path: snapshot.Confine(listed.key), Omit: filetree.OmitIgnored})
		case len(kept) == limits.MaxFiles:
			return nil, nil, limits.Errorf("the bucket has over %d files: %s", limits.MaxFiles, limits.IgnoreAdvice)
		default:
			kept = append(kept, listed)
		}
	}
	// A listing may stop without an error when its context ends. A partial listing would have the rest pruned.
	if err := context.Cause(ctx); err != nil {
		return nil, nil, err
	}
	slices.SortFunc(kept, func(a, b object) int { return strings.Compare(a.key, b.key) })
	return entries, kept, nil
}

// ignoreRules are Flux's for a bucket: no defaults, and only the .sourceignore
// at the top, whatever the prefix. That file is returned too, if there is one.
func ignoreRules(ctx context.Context, from storage, ignore *string) ([]snapshot.Entry, snapshot.IgnoreRules, error) {
	var files []snapshot.Entry
	var text []byte
	body, err := from.open(ctx, object{key: sourceignore.IgnoreFile})
	if err == nil {
		defer body.Close()
		text, err = io.ReadAll(limits.Reader(body, limits.MaxFileSize, sourceignore.IgnoreFile))
		open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(text)), nil }
		files = []snapshot.Entry{{Path: sourceignore.IgnoreFile, Size: int64(len(text)), Version: fmt.Sprintf("%x", sha256.Sum256(text)), Open: open}}
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, snapshot.IgnoreRules{}, err
	}
	patterns := append(sourceignore.ReadPatterns(bytes.NewReader(text), nil), snapshot.SpecPatterns(ignore)...)
	return files, snapshot.IgnoreRules{Matcher: sourceignore.NewMatcher(patterns)}, nil
}
