package cli

import (
	"context"
	"fmt"
	"maps"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/cmd/sluice/cli/internal/kube"
	"github.com/sluice-gitops/sluice/store"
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

// kustomizationNamed returns the Kustomization that text names, as NAMESPACE/NAME or by the id of one of its runs.
func (f *storeFlags) kustomizationNamed(ctx context.Context, text string) (client.ObjectKey, error) {
	if namespace, name, found := strings.Cut(strings.TrimPrefix(text, kustomizev1.KustomizationKind+"/"), "/"); found {
		return client.ObjectKey{Namespace: namespace, Name: name}, nil
	}
	if !isRunID(text) {
		return client.ObjectKey{}, usagef("%q is neither NAMESPACE/NAME nor the id of a run", text)
	}
	_, name, err := f.kustomizationRun(ctx, text)
	return name, err
}

func isRunID(text string) bool {
	return strings.IndexAny(text, "0123456789") == 0 && !strings.Contains(text, "/")
}

// kustomizationRun returns a run and its Kustomization. It fails for a run of another kind.
func (f *storeFlags) kustomizationRun(ctx context.Context, id string) (store.Run, client.ObjectKey, error) {
	events, err := f.visit(ctx)
	if err != nil {
		return nil, client.ObjectKey{}, err
	}
	defer events.Close()
	run, err := store.NewLog(events).Run(ctx, id)
	if err != nil {
		return nil, client.ObjectKey{}, err
	}
	object := run.First().Object
	if object.Kind == helmv2.HelmReleaseKind {
		err = fmt.Errorf("run %s is of %s, and this is for Kustomizations: to roll a release back, revert the commit or roll back the Kustomization that holds it", run.First().Run, object)
	} else if object.Kind != kustomizev1.KustomizationKind {
		err = fmt.Errorf("run %s is of %s, not of a Kustomization", run.First().Run, object)
	}
	return run, client.ObjectKey{Namespace: object.Namespace, Name: object.Name}, err
}
