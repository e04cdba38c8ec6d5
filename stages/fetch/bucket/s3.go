package bucket

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/minio/minio-go/v7/pkg/s3utils"

	"github.com/sluice-gitops/sluice/stages/fetch/internal/failure"
	"github.com/sluice-gitops/sluice/stages/fetch/internal/session"
)

// s3Bucket serves the providers generic and aws.
type s3Bucket struct {
	client minio.Core
	name   string
}

func connectS3(ctx context.Context, s *session.Session, spec sourcev1.BucketSpec, route session.Route) (storage, error) {
	if err := checkSTS(spec); err != nil {
		return nil, err
	}
	if err := s3utils.CheckValidBucketName(spec.BucketName); err != nil {
		return nil, failure.Newf(sourcev1.BucketOperationFailedReason, "spec.bucketName: %w", err)
	}
	login, err := findS3Login(ctx, s, spec, route)
	if err != nil {
		return nil, err
	}
	s.Redact(login.SecretAccessKey, login.SessionToken)
	transport := s.Transport(route)
	transport.DisableCompression = true // do not unzip an object that is stored in gzip
	client, err := minio.New(spec.Endpoint, &minio.Options{
		Creds:  credentials.NewStaticV4(login.AccessKeyID, login.SecretAccessKey, login.SessionToken),
		Region: spec.Region, Secure: !spec.Insecure, Transport: transport, MaxRetries: maxAttempts,
	})
	if err != nil {
		return nil, failure.Newf(sourcev1.URLInvalidReason, "spec.endpoint must be a host, or a host and a port, with no scheme or path")
	}
	return s3Bucket{minio.Core{Client: client}, spec.BucketName}, nil
}

func (b s3Bucket) address() string { return b.client.EndpointURL().JoinPath(b.name).String() }

func (b s3Bucket) list(ctx context.Context, prefix string) iter.Seq2[object, error] {
	options := minio.ListObjectsOptions{Recursive: true, Prefix: prefix, UseV1: s3utils.IsGoogleEndpoint(*b.client.EndpointURL())}
	return func(yield func(object, error) bool) {
		for info := range b.client.ListObjectsIter(ctx, b.name, options) {
			if !yield(object{key: info.Key, etag: info.ETag, version: info.ETag, size: info.Size}, info.Err) {
				return
			}
		}
	}
}

func (b s3Bucket) open(ctx context.Context, wanted object) (io.ReadCloser, error) {
	var options minio.GetObjectOptions
	if wanted.version != "" {
		if err := options.SetMatchETag(wanted.version); err != nil {
			return nil, err
		}
	}
	body, _, _, err := b.client.GetObject(ctx, b.name, wanted.key, options)
	if minio.ToErrorResponse(err).Code == minio.NoSuchKey {
		return nil, fmt.Errorf("%w: %w", fs.ErrNotExist, err)
	}
	return body, err
}

func (s3Bucket) statusOf(err error) int {
	refusal, _ := errors.AsType[minio.ErrorResponse](err)
	return refusal.StatusCode
}
