package bucket

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"net/url"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/bloberror"
	"k8s.io/utils/ptr"
)

// azureContainer serves the provider azure.
type azureContainer struct {
	client *azblob.Client
	// endpoint has no query, which may be a signature.
	endpoint string
	name     string
}

func (c azureContainer) address() string { return strings.TrimSuffix(c.endpoint, "/") + "/" + c.name }

func (c azureContainer) list(ctx context.Context, prefix string) iter.Seq2[object, error] {
	return func(yield func(object, error) bool) {
		for pages := c.client.NewListBlobsFlatPager(c.name, &azblob.ListBlobsFlatOptions{Prefix: &prefix}); pages.More(); {
			page, err := pages.NextPage(ctx)
			if err == nil && page.Segment == nil {
				err = errors.New("the answer is no list of blobs")
			}
			if err != nil {
				yield(object{}, briefly(err))
				return
			}
			for _, item := range page.Segment.BlobItems {
				listed := object{key: ptr.Deref(item.Name, "")}
				if properties := item.Properties; properties != nil {
					listed.version = string(ptr.Deref(properties.ETag, ""))
					listed.etag = fmt.Sprintf("%x", listed.version)
					listed.size = ptr.Deref(properties.ContentLength, 0)
				}
				if !yield(listed, nil) {
					return
				}
			}
		}
	}
}

func (c azureContainer) open(ctx context.Context, wanted object) (io.ReadCloser, error) {
	var options azblob.DownloadStreamOptions
	if wanted.version != "" {
		options.AccessConditions = &blob.AccessConditions{ModifiedAccessConditions: &blob.ModifiedAccessConditions{IfMatch: new(azcore.ETag(wanted.version))}}
	}
	response, err := c.client.DownloadStream(ctx, c.name, wanted.key, &options)
	if bloberror.HasCode(err, bloberror.BlobNotFound) {
		return nil, fmt.Errorf("%w: %w", fs.ErrNotExist, briefly(err))
	}
	return response.Body, briefly(err)
}

// azureRefusal is a response's status and code. The library's error has many lines, with an id that changes each time.
type azureRefusal struct {
	status int
	code   string
}

func (r *azureRefusal) Error() string { return fmt.Sprintf("%d %s", r.status, r.code) }

func briefly(err error) error {
	if refusal, ok := errors.AsType[*azcore.ResponseError](err); ok {
		return &azureRefusal{refusal.StatusCode, refusal.ErrorCode}
	}
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return failed.Err // the URL may hold a signature
	}
	return err
}

func (azureContainer) statusOf(err error) int {
	if refusal, ok := errors.AsType[*azureRefusal](err); ok {
		return refusal.status
	}
	return 0
}
