// Package cloud gets the short-lived credentials of AWS, Azure, GCP and GitHub Apps, through Flux's library.
// A [Rule] chooses between a tenant's ServiceAccount and the process's own identity. Start at [Logins.As].
package cloud

import (
	"context"
	"crypto/tls"
	"net/url"
	"sync"

	"github.com/fluxcd/pkg/auth"
	"github.com/fluxcd/pkg/auth/githubapp"
	"github.com/fluxcd/pkg/cache"
	"k8s.io/utils/lru"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	cachedNamespaces   = 1024
	tokensPerNamespace = 100
)

// allowAccounts turns the library's own gate on, which is global. A [Rule] is the gate here.
var allowAccounts = sync.OnceFunc(auth.EnableObjectLevelWorkloadIdentity)

// Logins hands out identities, and caches their tokens. It is safe for concurrent use.
type Logins struct {
	cluster client.Client

	mutex sync.Mutex
	// tokens has a cache for each namespace. A cache is locked while it gets a token, and one tenant's
	// token service must not hold up the others.
	tokens *lru.Cache
}

// New returns the logins for the ServiceAccounts of a cluster. The client must be allowed to create their tokens.
func New(cluster client.Client) *Logins {
	allowAccounts()
	return &Logins{cluster: cluster, tokens: lru.New(cachedNamespaces)}
}

// As returns the identity for an object in namespace that names a ServiceAccount, or names none.
func (l *Logins) As(rule Rule, namespace, named string) (Identity, error) {
	account, err := rule.Account(named)
	if err != nil {
		return Identity{}, err
	}
	options := []auth.Option{auth.WithClient(l.cluster), auth.WithCache(*l.tokensOf(namespace), cache.InvolvedObject{})}
	if account != "" {
		options = append(options, auth.WithServiceAccountNamespace(namespace), auth.WithServiceAccountName(account))
	}
	return Identity{Account: account, options: options}, nil
}

// GitHubApp returns an installation's login. data is that of the app's Secret, and proxy may be nil.
func (l *Logins) GitHubApp(ctx context.Context, namespace string, data map[string][]byte, trust *tls.Config, proxy *url.URL) (username, token string, err error) {
	return githubapp.GetCredentials(ctx,
		githubapp.WithAppData(data), githubapp.WithTLSConfig(trust), githubapp.WithProxyURL(proxy),
		githubapp.WithCache(l.tokensOf(namespace), "", "", "", ""))
}

func (l *Logins) tokensOf(namespace string) *cache.TokenCache {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	cached, _ := l.tokens.Get(namespace)
	tokens, found := cached.(*cache.TokenCache)
	if !found {
		tokens, _ = cache.NewTokenCache(tokensPerNamespace) // only an option can be invalid
		l.tokens.Add(namespace, tokens)
	}
	return tokens
}
