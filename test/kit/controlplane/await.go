package controlplane

import (
	"context"
	"fmt"
	"reflect"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// patience is far above what any wait needs: it only ends a test that has failed.
const patience = 90 * time.Second

// Await watches the object with the kind, namespace and name of object, and
// reads each state into it, until it exists and done returns true.
func (p *ControlPlane) Await(ctx context.Context, object client.Object, done func() bool) error {
	return p.watch(ctx, object, func(exists bool) bool { return exists && done() })
}

// AwaitGone watches object until it does not exist.
func (p *ControlPlane) AwaitGone(ctx context.Context, object client.Object) error {
	return p.watch(ctx, object, func(exists bool) bool { return !exists })
}

func (p *ControlPlane) watch(ctx context.Context, object client.Object, done func(exists bool) bool) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	kind, err := p.Client.GroupVersionKindFor(object)
	if err != nil {
		return err
	}
	key := client.ObjectKeyFromObject(object)
	list := &unstructured.UnstructuredList{}
	list.SetGroupVersionKind(kind.GroupVersion().WithKind(kind.Kind + "List"))
	named := &client.ListOptions{Namespace: key.Namespace, FieldSelector: fields.OneTermEqualSelector("metadata.name", key.Name)}
	if err := p.Client.List(ctx, list, named); err != nil {
		return err
	}
	if len(list.Items) > 0 {
		if err := read(&list.Items[0], object); err != nil {
			return err
		}
	}
	if done(len(list.Items) > 0) {
		return nil
	}
	named.Raw = &metav1.ListOptions{ResourceVersion: list.GetResourceVersion()}
	watcher, err := p.Client.Watch(ctx, list, named)
	if err != nil {
		return err
	}
	defer watcher.Stop()
	for event := range watcher.ResultChan() {
		state, ok := event.Object.(*unstructured.Unstructured)
		if !ok || event.Type == watch.Error {
			break
		}
		if err := read(state, object); err != nil || done(event.Type != watch.Deleted) {
			return err
		}
	}
	if ctx.Err() == nil { // the API server ends a watch when the kind's CRD changes
		return p.watch(ctx, object, done)
	}
	return fmt.Errorf("gave up waiting for %s %s", kind.Kind, key)
}

func read(state *unstructured.Unstructured, into client.Object) error {
	reflect.ValueOf(into).Elem().SetZero()
	return runtime.DefaultUnstructuredConverter.FromUnstructured(state.Object, into)
}
