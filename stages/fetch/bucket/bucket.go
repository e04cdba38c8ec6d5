// Package bucket fetches a Bucket from an S3-compatible server. Start at [Fetch].
package bucket

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/fluxcd/pkg/sourceignore"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/s3utils"

	"github.com/sluice-gitops/sluice/stages/fetch/internal/failure"
	"github.com/sluice-gitops/sluice/stages/fetch/internal/limits"
	"github.com/sluice-gitops/sluice/stages/fetch/internal/session"
	"github.com/sluice-gitops/sluice/stages/fetch/internal/snapshot"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
)

// bucket is a client for one Bucket.
type bucket struct {
	client minio.Core
	spec   sourcev1.BucketSpec
}

type listedObject struct {
	key  string
	etag string
	size int64
}

// Fetch stores the objects of a Bucket that its ignore rules keep.
func Fetch(ctx context.Context, s *session.Session, source sourcespec.Bucket) (snapshot.Snapshot, error) {
	s.Namespace = source.Namespace
	spec := source.Spec
	network := s.WithSpecTimeout(ctx, spec.Timeout)
	client, err := newClient(network, s, spec)
	if err != nil {
		return snapshot.Snapshot{}, err
	}
	address := client.EndpointURL().JoinPath(spec.BucketName).String()
	from := bucket{minio.Core{Client: client}, spec}
	entries, objects, err := from.list(network)
	var tree snapshot.Snapshot
	if err == nil {
		tree, err = storeObjects(ctx, s, from, address, entries, objects)
	}
	refusal, _ := errors.AsType[minio.ErrorResponse](err)
	if refusal.Code == minio.NoSuchKey {
		refusal.StatusCode = 0 // deleted since the listing, so a retry can succeed
	}
	return tree, failure.Classify(address, sourcev1.BucketOperationFailedReason, refusal.StatusCode, err)
}

// storeObjects downloads objects and stores them with entries. The revision is Flux's: a digest of the objects'
// keys and ETags. As in Flux, spec.timeout starts again for the downloads.
func storeObjects(ctx context.Context, s *session.Session, from bucket, address string, entries []snapshot.Entry, objects []listedObject) (snapshot.Snapshot, error) {
	network := s.WithSpecTimeout(ctx, from.spec.Timeout)
	index := sha256.New()
	for _, object := range objects {
		fmt.Fprintf(index, "%s %s\n", object.key, object.etag)
		file, err := from.entry(network, object)
		if err != nil {
			return snapshot.Snapshot{}, err
		}
		entries = append(entries, file)
	}
	// The revision covers neither .sourceignore nor the ignored objects, so the cache key adds them.
	paths := make([]string, len(entries))
	for i, file := range entries {
		paths[i] = file.Path + file.Version
	}
	return s.Cached(ctx, s.Scope(address), fmt.Sprintf("sha256:%x", index.Sum(nil)), paths, func() (snapshot.Listing, error) {
		return snapshot.Listing{Entries: entries, Concurrency: session.ConcurrentDownloads}, nil
	})
}

// list returns the entries that need no download, and the objects that are not ignored, sorted by key.
func (b bucket) list(ctx context.Context) (entries []snapshot.Entry, kept []listedObject, err error) {
	entries, rules, err := b.ignoreRules(ctx)
	if err != nil {
		return nil, nil, err
	}
	var walked limits.Budget
	options := minio.ListObjectsOptions{Recursive: true, Prefix: b.spec.Prefix, UseV1: s3utils.IsGoogleEndpoint(*b.client.EndpointURL())}
	for object := range b.client.ListObjectsIter(ctx, b.spec.BucketName, options) {
		if err := errors.Join(object.Err, walked.Visit(object.Key)); err != nil {
			return nil, nil, err
		}
		switch {
		case strings.HasSuffix(object.Key, "/"), object.Key == sourceignore.IgnoreFile:
		case rules.Match(strings.Split(object.Key, "/"), false):
			entries = append(entries, snapshot.Entry{Path: snapshot.Confine(object.Key), Omit: filetree.OmitIgnored})
		case len(kept) == limits.MaxFiles:
			return nil, nil, limits.Errorf("the bucket has over %d files: %s", limits.MaxFiles, limits.IgnoreAdvice)
		default:
			kept = append(kept, listedObject{object.Key, object.ETag, object.Size})
		}
	}
	// The listing stops without an error when its context ends. A partial listing would have the rest pruned.
	if err := context.Cause(ctx); err != nil {
		return nil, nil, err
	}
	slices.SortFunc(kept, func(a, b listedObject) int { return strings.Compare(a.key, b.key) })
	return entries, kept, nil
}

func (b bucket) entry(ctx context.Context, object listedObject) (snapshot.Entry, error) {
	name, err := snapshot.CleanPath(strings.TrimLeft(object.key, "/"))
	return snapshot.Entry{Path: name, Size: object.size, Version: object.key + " " + object.etag, Open: func() (io.ReadCloser, error) {
		// An object that is replaced after the listing must not pass for the one in the revision.
		var options minio.GetObjectOptions
		if err := options.SetMatchETag(object.etag); err != nil {
			return nil, err
		}
		body, _, _, err := b.client.GetObject(ctx, b.spec.BucketName, object.key, options)
		return body, err
	}}, err
}

// ignoreRules are Flux's for a bucket: no defaults, and only the .sourceignore
// at the top, whatever the prefix. That file is returned too, if there is one.
func (b bucket) ignoreRules(ctx context.Context) ([]snapshot.Entry, snapshot.IgnoreRules, error) {
	var files []snapshot.Entry
	var text []byte
	body, info, _, err := b.client.GetObject(ctx, b.spec.BucketName, sourceignore.IgnoreFile, minio.GetObjectOptions{})
	if err == nil {
		defer body.Close()
		text, err = io.ReadAll(limits.Reader(body, limits.MaxFileSize, sourceignore.IgnoreFile))
		open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(text)), nil }
		files = []snapshot.Entry{{Path: sourceignore.IgnoreFile, Size: int64(len(text)), Version: sourceignore.IgnoreFile + " " + info.ETag, Open: open}}
	}
	if err != nil && minio.ToErrorResponse(err).Code != minio.NoSuchKey {
		return nil, snapshot.IgnoreRules{}, err
	}
	patterns := append(sourceignore.ReadPatterns(bytes.NewReader(text), nil), snapshot.SpecPatterns(b.spec.Ignore)...)
	return files, snapshot.IgnoreRules{Matcher: sourceignore.NewMatcher(patterns)}, nil
}
