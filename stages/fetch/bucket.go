package fetch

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

	"github.com/sluice-gitops/sluice/stages/kit/filetree"
)

// concurrentDownloads gets about as many objects through spec.timeout as Flux does.
const concurrentDownloads = 32

// bucket is one tenant's way into one bucket.
type bucket struct {
	client minio.Core
	spec   sourcev1.BucketSpec
}

type bucketObject struct {
	key, etag string
	size      int64
}

func (f *fetcher) fetchBucket(ctx context.Context, spec sourcev1.BucketSpec) (snapshot, error) {
	network := f.network(ctx, spec.Timeout)
	client, err := f.bucketClient(network, spec)
	if err != nil {
		return snapshot{}, err
	}
	address := client.EndpointURL().JoinPath(spec.BucketName).String()
	from := bucket{minio.Core{Client: client}, spec}
	entries, objects, err := from.list(network)
	var tree snapshot
	if err == nil {
		tree, err = f.storeObjects(ctx, from, address, entries, objects)
	}
	refusal, _ := errors.AsType[minio.ErrorResponse](err)
	if refusal.Code == minio.NoSuchKey {
		refusal.StatusCode = 0 // deleted since the listing, so the next attempt will do
	}
	return tree, blame(address, sourcev1.BucketOperationFailedReason, refusal.StatusCode, err)
}

// storeObjects downloads objects, and stores them beside entries under Flux's revision:
// a digest of their keys and ETags. As in Flux, it has spec.timeout anew.
func (f *fetcher) storeObjects(ctx context.Context, from bucket, address string, entries []entry, objects []bucketObject) (snapshot, error) {
	network, index := f.network(ctx, from.spec.Timeout), sha256.New()
	for _, object := range objects {
		fmt.Fprintf(index, "%s %s\n", object.key, object.etag)
		file, err := from.entry(network, object)
		if err != nil {
			return snapshot{}, err
		}
		entries = append(entries, file)
	}
	// The revision covers neither the ignore file nor what is left out.
	paths := make([]string, len(entries))
	for i, file := range entries {
		paths[i] = file.path + file.version
	}
	return f.cached(ctx, f.grant(address), fmt.Sprintf("sha256:%x", index.Sum(nil)), paths, func() (listing, error) {
		return listing{entries: entries, concurrency: concurrentDownloads}, nil
	})
}

// list returns the entries that need no download, and by key the objects that are not ignored.
func (b bucket) list(ctx context.Context) (entries []entry, kept []bucketObject, err error) {
	entries, rules, err := b.ignoreRules(ctx)
	if err != nil {
		return nil, nil, err
	}
	var walked budget
	options := minio.ListObjectsOptions{Recursive: true, Prefix: b.spec.Prefix, UseV1: s3utils.IsGoogleEndpoint(*b.client.EndpointURL())}
	for object := range b.client.ListObjectsIter(ctx, b.spec.BucketName, options) {
		if err := errors.Join(object.Err, walked.visit(object.Key)); err != nil {
			return nil, nil, err
		}
		switch {
		case strings.HasSuffix(object.Key, "/"), object.Key == sourceignore.IgnoreFile:
		case rules.Match(strings.Split(object.Key, "/"), false):
			entries = append(entries, entry{path: inside(object.Key), omit: filetree.OmitIgnored})
		case len(kept) == maxFiles:
			return nil, nil, tooLarge("the bucket has over %d files: %s", maxFiles, ignoreAdvice)
		default:
			kept = append(kept, bucketObject{object.Key, object.ETag, object.Size})
		}
	}
	// The listing ends quietly with its context, and a part of a bucket would prune the rest.
	if err := context.Cause(ctx); err != nil {
		return nil, nil, err
	}
	slices.SortFunc(kept, func(a, b bucketObject) int { return strings.Compare(a.key, b.key) })
	return entries, kept, nil
}

func (b bucket) entry(ctx context.Context, object bucketObject) (entry, error) {
	name, err := treePath(strings.TrimLeft(object.key, "/"))
	return entry{path: name, size: object.size, version: object.key + " " + object.etag, open: func() (io.ReadCloser, error) {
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
func (b bucket) ignoreRules(ctx context.Context) ([]entry, ignoreRules, error) {
	var files []entry
	var text []byte
	body, info, _, err := b.client.GetObject(ctx, b.spec.BucketName, sourceignore.IgnoreFile, minio.GetObjectOptions{})
	if err == nil {
		defer body.Close()
		text, err = io.ReadAll(limit(body, maxFileSize, sourceignore.IgnoreFile))
		open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(text)), nil }
		files = []entry{{path: sourceignore.IgnoreFile, size: int64(len(text)), version: sourceignore.IgnoreFile + " " + info.ETag, open: open}}
	}
	if err != nil && minio.ToErrorResponse(err).Code != minio.NoSuchKey {
		return nil, ignoreRules{}, err
	}
	patterns := append(sourceignore.ReadPatterns(bytes.NewReader(text), nil), specPatterns(b.spec.Ignore)...)
	return files, ignoreRules{sourceignore.NewMatcher(patterns)}, nil
}
