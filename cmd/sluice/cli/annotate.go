package cli

import (
	"context"
	"maps"

	authenticationv1 "k8s.io/api/authentication/v1"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/cmd/sluice/cli/internal/output"

	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/cmd/sluice/cli/internal/kube"
)

// annotator makes requests of one object. A request is an annotation that is written with the user's own
// credentials, so Kubernetes RBAC decides who may make it. Another annotation says who did, and why.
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

// request is an edit of an object's annotations.
type request struct {
	// values has the annotations to set. Those whose value is "" are removed.
	values map[string]string
	// annotation, if set, is the one that the user answers for. added is what the user adds to it.
	annotation, added string
}

// setting returns the request that sets one annotation.
func setting(annotation, value string) request {
	return request{values: map[string]string{annotation: value}, annotation: annotation, added: value}
}

// annotate makes a request. If the API server cannot say who the user is, the request goes without a name, and warn is told.
func (s annotator[T]) annotate(ctx context.Context, asked request, reason string, warn *output.Printer) error {
	values := maps.Clone(asked.values)
	for annotation := range asked.values {
		values[api.RequesterAnnotation(annotation)] = ""
	}
	if asked.annotation != "" {
		review := &authenticationv1.SelfSubjectReview{}
		if err := s.client.Create(ctx, review); err != nil {
			warn.Note("your name and reason are not recorded", err.Error())
		} else {
			by := api.Requester{User: review.Status.UserInfo.Username, Object: s.object.GetUID(), Value: asked.added, Reason: reason}
			values[api.RequesterAnnotation(asked.annotation)] = by.String()
		}
	}
	before, _ := s.object.DeepCopyObject().(client.Object)
	annotations := labels.Merge(s.object.GetAnnotations(), values)
	maps.DeleteFunc(annotations, func(key, _ string) bool {
		value, given := values[key]
		return given && value == ""
	})
	s.object.SetAnnotations(annotations)
	return s.client.Patch(ctx, s.object, client.MergeFrom(before))
}
