package cli

import (
	"context"
	"maps"

	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/cmd/sluice/cli/internal/kube"
)

// annotator makes requests of one object. A request is an annotation that is written with the user's own
// credentials, so Kubernetes RBAC decides who may make it, and the API server's audit log records who did.
type annotator[T client.Object] struct {
	object T
	client client.Client
}

// newAnnotator connects to the cluster, and reads the named object into object.
func newAnnotator[T client.Object](ctx context.Context, name client.ObjectKey, object T) (annotator[T], error) {
	cluster, err := kube.ConnectAsUser()
	if err != nil {
		return annotator[T]{}, err
	}
	return annotator[T]{object, cluster}, cluster.Get(ctx, name, object)
}

// annotate sets annotations, and removes those whose value is "".
func (s annotator[T]) annotate(ctx context.Context, values map[string]string) error {
	before, _ := s.object.DeepCopyObject().(client.Object)
	annotations := labels.Merge(s.object.GetAnnotations(), values)
	maps.DeleteFunc(annotations, func(key, _ string) bool {
		value, given := values[key]
		return given && value == ""
	})
	s.object.SetAnnotations(annotations)
	return s.client.Patch(ctx, s.object, client.MergeFrom(before))
}
