package web

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"
	"strings"
	"time"

	"golang.org/x/time/rate"
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	// trustFor is how long a revoked token or right may go on working.
	trustFor      = 30 * time.Second
	rememberFor   = time.Hour
	keptTokens    = 4096
	keptDecisions = 32 << 10
	// reviewsPerSecond keeps callers with no valid token from loading the API server through Sluice.
	reviewsPerSecond = 20
)

// Guard asks the API server who owns a token, and what that user may read.
type Guard struct {
	cluster          client.Client
	users, decisions *cache.LRUExpireCache
	reviews          *rate.Limiter
}

// NewGuard takes a client that may create TokenReviews and SubjectAccessReviews.
func NewGuard(cluster client.Client) *Guard {
	return &Guard{cluster, cache.NewLRUExpireCache(keptTokens), cache.NewLRUExpireCache(keptDecisions), rate.NewLimiter(reviewsPerSecond, 2*reviewsPerSecond)}
}

// user is the owner of a token, which is kept only as a hash.
type user struct {
	token [sha256.Size]byte
	authenticationv1.UserInfo
	accepted bool
	reviewed time.Time
}

// identify returns the request's reader. With no guard, that reader may see everything.
func (g *Guard) identify(r *http.Request) (*reader, error) {
	found := &reader{guard: g, ctx: r.Context(), kinds: map[schema.GroupKind]*apimeta.RESTMapping{}}
	if g == nil {
		return found, nil
	}
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") || token == "" {
		return nil, statusError{http.StatusUnauthorized, "a Kubernetes token is needed"}
	}
	var err error
	found.user, err = g.userOf(r.Context(), token)
	return found, err
}

func (g *Guard) userOf(ctx context.Context, token string) (user, error) {
	hash := sha256.Sum256([]byte(token))
	kept, _ := g.users.Get(hash)
	known, _ := kept.(user)
	if time.Since(known.reviewed) > trustFor {
		// Accepted tokens bypass the limit, so that strangers cannot lock out users who have signed in.
		if !known.accepted {
			if allowed := g.reviews.Allow(); !allowed {
				return user{}, statusError{http.StatusTooManyRequests, "too many new tokens at once: try again"}
			}
		}
		review := &authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: token}}
		if err := g.cluster.Create(ctx, review); err != nil {
			return user{}, fmt.Errorf("checking the token: %w", err)
		}
		known = user{hash, review.Status.User, review.Status.Authenticated, time.Now()}
		g.users.Add(hash, known, rememberFor)
	}
	if !known.accepted {
		return user{}, statusError{http.StatusUnauthorized, "the cluster does not accept this token"}
	}
	return known, nil
}

// right is a verb on an object, or on all of a namespace or of the cluster.
type right struct{ verb, group, resource, namespace, name string }

func (g *Guard) grants(ctx context.Context, u user, wanted right) (bool, error) {
	key := struct {
		token [sha256.Size]byte
		right
	}{u.token, wanted}
	if kept, found := g.decisions.Get(key); found {
		return kept == true, nil
	}
	review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
		User: u.Username, UID: u.UID, Groups: u.Groups, Extra: map[string]authorizationv1.ExtraValue{},
		ResourceAttributes: &authorizationv1.ResourceAttributes{
			Verb: wanted.verb, Group: wanted.group, Resource: wanted.resource, Namespace: wanted.namespace, Name: wanted.name,
		},
	}}
	for name, values := range u.Extra {
		review.Spec.Extra[name] = authorizationv1.ExtraValue(values)
	}
	if err := g.cluster.Create(ctx, review); err != nil {
		return false, fmt.Errorf("checking the token's rights: %w", err)
	}
	g.decisions.Add(key, review.Status.Allowed, trustFor)
	return review.Status.Allowed, nil
}
