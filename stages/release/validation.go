package release

import (
	"sync"
	"time"

	"golang.org/x/sync/singleflight"
	"helm.sh/helm/v4/pkg/kube"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/cli-runtime/pkg/resource"
	"k8s.io/kubectl/pkg/validation"
)

// Helm leaves the validation of fields to an API server that supports it. To find that out, it parses the OpenAPI
// document of each kind, several times in each action. That costs more than all the rest of an install.

// The limits of [validatedKinds].
const (
	maxValidatedKinds = 8192
	validatedKindTTL  = time.Hour
)

// validatedKinds caches the kinds whose fields an API server validates itself. Its zero value is empty.
type validatedKinds struct {
	once      sync.Once
	known     *cache.LRUExpireCache
	questions singleflight.Group
}

// has calls ask unless an earlier call for the key has returned nil. Jobs that ask at once share one call.
func (v *validatedKinds) has(key string, ask func() error) bool {
	v.once.Do(func() { v.known = cache.NewLRUExpireCache(maxValidatedKinds) })
	if _, found := v.known.Get(key); found {
		return true
	}
	_, err, _ := v.questions.Do(key, func() (any, error) { return nil, ask() })
	if err == nil {
		v.known.Add(key, nil, validatedKindTTL)
	}
	return err == nil
}

// cachingFactory is Helm's factory, with a validator that passes over the kinds in a [validatedKinds].
type cachingFactory struct {
	kube.Factory
	cluster *connection
	kinds   *validatedKinds
}

func (f cachingFactory) Validator(directive string) (validation.Schema, error) {
	own, err := f.Factory.Validator(directive)
	if err != nil || directive != metav1.FieldValidationStrict {
		return own, err
	}
	return validation.NewParamVerifyingSchema(own, f, directive), nil
}

// HasSupport implements [resource.Verifier]. It leaves every doubt to Helm's own validator.
func (f cachingFactory) HasSupport(kind schema.GroupVersionKind) error {
	ask := func() error {
		objects, err := f.DynamicClient()
		if err != nil {
			return err
		}
		return resource.NewQueryParamVerifierV3(objects, f.cluster.discovery.OpenAPIV3(), resource.QueryParamFieldValidation).HasSupport(kind)
	}
	if f.kinds.has(f.cluster.target.Identity+" "+kind.String(), ask) {
		return nil
	}
	return resource.NewParamUnsupportedError(kind, resource.QueryParamFieldValidation)
}
