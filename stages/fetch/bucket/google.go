package bucket

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"net/http"
	"strconv"
	"time"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google"
	"google.golang.org/api/googleapi"
	"google.golang.org/api/option"
	gcs "google.golang.org/api/storage/v1"

	"github.com/sluice-gitops/sluice/stages/fetch/internal/failure"
	"github.com/sluice-gitops/sluice/stages/fetch/internal/session"
)

// googleBucket serves the provider gcp. As in Flux, spec.endpoint has no say, so a token goes only to Google.
type googleBucket struct {
	objects *gcs.ObjectsService
	name    string
}

func connectGoogle(ctx context.Context, s *session.Session, spec sourcev1.BucketSpec, route session.Route) (storage, error) {
	token, err := googleToken(ctx, s, spec, route)
	if err != nil {
		return nil, err
	}
	s.Redact(token.AccessToken)
	service, err := gcs.NewService(ctx, option.WithHTTPClient(&http.Client{Transport: &oauth2.Transport{Source: oauth2.StaticTokenSource(token), Base: s.Transport(route)}}))
	if err != nil {
		return nil, err
	}
	return googleBucket{service.Objects, spec.BucketName}, nil
}

func googleToken(ctx context.Context, s *session.Session, spec sourcev1.BucketSpec, route session.Route) (*oauth2.Token, error) {
	if spec.SecretRef == nil {
		identity, err := s.CloudIdentity(spec.Provider, spec.ServiceAccountName, route)
		if err != nil {
			return nil, err
		}
		token, err := identity.GCP(ctx).Token()
		if err != nil {
			return nil, session.LoginFailure(spec.Provider, identity, err)
		}
		return token, nil
	}
	secret, err := s.OptionalSecret(ctx, "spec.secretRef", spec.SecretRef)
	if err != nil {
		return nil, err
	}
	// Other types of credentials can read local files and run commands.
	account, err := google.JWTConfigFromJSON(secret.Data["serviceaccount"], gcs.DevstorageReadOnlyScope)
	if err != nil {
		return nil, secret.Invalid("it needs serviceaccount, with a JSON key of the type service_account")
	}
	deadline, _ := ctx.Deadline() // this flow takes a client from the context, and ignores its end
	client := &http.Client{Transport: s.Transport(route), Timeout: max(time.Until(deadline), time.Nanosecond)}
	token, err := account.TokenSource(context.WithValue(ctx, oauth2.HTTPClient, client)).Token()
	if err != nil {
		return nil, secret.Invalid("%w", err)
	}
	return token, nil
}

func (b googleBucket) address() string { return "gs://" + b.name }

func (b googleBucket) list(ctx context.Context, prefix string) iter.Seq2[object, error] {
	errStopped := errors.New("stopped")
	return func(yield func(object, error) bool) {
		err := b.objects.List(b.name).Prefix(prefix).Pages(ctx, func(page *gcs.Objects) error {
			for _, item := range page.Items {
				if !yield(object{key: item.Name, etag: item.Etag, version: strconv.FormatInt(item.Generation, 10), size: int64(item.Size)}, nil) {
					return errStopped
				}
			}
			return nil
		})
		if err != nil && !errors.Is(err, errStopped) {
			yield(object{}, err)
		}
	}
}

func (b googleBucket) open(ctx context.Context, wanted object) (io.ReadCloser, error) {
	call := b.objects.Get(b.name, wanted.key).Context(ctx)
	if generation, err := strconv.ParseInt(wanted.version, 10, 64); err == nil {
		call = call.IfGenerationMatch(generation)
	}
	response, err := call.Download()
	switch {
	case b.statusOf(err) == http.StatusNotFound:
		return nil, fmt.Errorf("%w: %w", fs.ErrNotExist, err)
	case err != nil:
		return nil, err
	case response.Uncompressed && wanted.version != "": // the listing has only the compressed size
		_ = response.Body.Close()
		return nil, failure.Newf(failure.UnsupportedReason, "Sluice does not support an object that is stored with Content-Encoding: gzip")
	}
	return response.Body, nil
}

func (googleBucket) statusOf(err error) int {
	if refusal, ok := errors.AsType[*googleapi.Error](err); ok {
		return refusal.Code
	}
	return 0
}
