package release

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"

	"helm.sh/helm/v4/pkg/engine"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/sluice-gitops/sluice/stages/kit/helmspec"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

// lookup returns Helm's lookup function. A kind whose CRD is still pending has no objects.
func (c *connection) lookup(pending []schema.GroupVersionKind) helmspec.LookupFunc {
	ask := engine.NewLookupFunction(c.config)
	return func(apiVersion, kind, namespace, name string) (map[string]any, error) {
		if slices.Contains(pending, schema.FromAPIVersionAndKind(apiVersion, kind)) {
			return map[string]any{}, nil
		}
		found, err := ask(apiVersion, kind, namespace, name)
		if err != nil && isTransient(err) {
			return nil, fmt.Errorf("%w for the lookup of %s: %w", helmspec.ErrNoAnswer, kubeobj.ObjectName(kind, namespace, name), err)
		}
		return found, err
	}
}

// isTransient reports whether an error means that the cluster could not answer, as opposed to being its answer.
func isTransient(err error) bool {
	if refusal, ok := errors.AsType[*apierrors.StatusError](err); ok {
		return refusal.Status().Code >= http.StatusInternalServerError || apierrors.IsTooManyRequests(err) || apierrors.IsUnauthorized(err)
	}
	_, unreachable := errors.AsType[net.Error](err)
	return unreachable || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, context.Canceled)
}
