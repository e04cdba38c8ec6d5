package web

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"net"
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

// Guard checks each request's token. It asks the API server who owns a Kubernetes token, and what that user may read.
type Guard struct {
	// linkToken, unless empty, may read everything. It lasts as long as the process.
	linkToken string
	// cluster is nil if only linkToken is accepted.
	cluster          client.Client
	users, decisions *cache.LRUExpireCache
	reviews          *rate.Limiter
}

// NewGuard takes a client that may create TokenReviews and SubjectAccessReviews.
func NewGuard(cluster client.Client) *Guard {
	return &Guard{
		cluster:   cluster,
		users:     cache.NewLRUExpireCache(keptTokens),
		decisions: cache.NewLRUExpireCache(keptDecisions),
		reviews:   rate.NewLimiter(reviewsPerSecond, 2*reviewsPerSecond),
	}
}

// NewLoopbackGuard is [NewGuard] for a page on loopback, where cluster may be nil. Whoever has the
// returned link may read everything. The token is in the link's fragment, which no request carries.
func NewLoopbackGuard(cluster client.Client, bound net.Addr) (guard *Guard, link string) {
	guard = NewGuard(cluster)
	guard.linkToken = rand.Text()
	return guard, fmt.Sprintf("http://%s/#token=%s", bound, guard.linkToken)
}

func (g *Guard) isOnLoopback() bool { return g.linkToken != "" }

// user is the owner of a token, which is kept only as a hash.
type user struct {
	token [sha256.Size]byte
	authenticationv1.UserInfo
	accepted bool
	reviewed time.Time
}

// identify returns the request's reader.
func (g *Guard) identify(r *http.Request) (*reader, error) {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	hasToken := strings.EqualFold(scheme, "Bearer") && token != ""
	switch {
	case hasToken && subtle.ConstantTimeCompare([]byte(token), []byte(g.linkToken)) == 1:
		return &reader{ctx: r.Context()}, nil
	case hasToken && g.cluster != nil:
		sender, err := g.userOf(r.Context(), token)
		return &reader{guard: g, ctx: r.Context(), user: sender, kinds: map[schema.GroupKind]*apimeta.RESTMapping{}}, err
	case g.isOnLoopback():
		return nil, statusError{http.StatusUnauthorized, "a token is needed: open the link that sluice printed when it started, or put its token in $SLUICE_TOKEN"}
	}
	return nil, statusError{http.StatusUnauthorized, "a Kubernetes token is needed"}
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
