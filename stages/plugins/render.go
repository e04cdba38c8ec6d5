package plugins

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

// render is a run's objects, with their ids in the traces.
type render struct {
	// namespace and name are those in the owner labels, which a plain render lacks.
	namespace, name string
	plain           bool

	objects kubeobj.Objects
	order   []stages.ObjectID
	nextID  stages.ObjectID
}

// readRender returns the output of the stage before the plug-in with that index.
func readRender(ctx context.Context, job *stages.Job, spec stages.Spec, index int) (*render, error) {
	before := stages.PostBuild
	if index > 0 {
		before = spec.Plugins[index-1].Name
	}
	trace, traceErr := stages.TraceSlot(before).Get(ctx, job.Payloads)
	objects, objectsErr := stages.ObjectsSlot.Get(ctx, job.Payloads)
	r := &render{namespace: job.Namespace, name: spec.Kustomization.OwnerName(job.Name), plain: spec.Plain, objects: objects, order: trace.Order, nextID: trace.NextID}
	return r, errors.Join(traceErr, objectsErr)
}

// replace replaces r's objects, and returns the differences. After an error, r is unchanged.
func (r *render) replace(objects kubeobj.Objects, mayRemove bool) (effects []stages.Effect, err error) {
	if len(objects) == 0 && len(r.objects) > 0 {
		return nil, errors.New("it returned no objects, which would prune them all")
	}
	sources, err := pair(r.objects, objects)
	if err != nil {
		return nil, err
	}
	order := make([]stages.ObjectID, len(objects))
	nextID := r.nextID
	kept := make([]bool, len(r.objects))
	for i, object := range objects {
		var previous *unstructured.Unstructured
		if source := sources[i]; source >= 0 {
			previous = r.objects[source]
			order[i] = r.order[source]
			kept[source] = true
		} else {
			order[i] = nextID
			nextID++
		}
		effect, err := r.admit(previous, object)
		if err != nil {
			return nil, fmt.Errorf("its object %d, %s: %w", i, kubeobj.NameOf(object), err)
		}
		effect.Object = order[i]
		if effect.Created != nil || effect.Changes != nil {
			effects = append(effects, effect)
		}
	}
	for i, id := range r.order {
		if !kept[i] {
			effects = append(effects, stages.Effect{Object: id, Deleted: true})
		}
	}
	if removed := removedNames(r.objects, objects, sources); len(removed) > 0 && !mayRemove {
		return nil, removalError(removed)
	}
	r.objects = objects
	r.order = order
	r.nextID = nextID
	return effects, nil
}

// admit validates a new or changed object, and sets the owner labels, which pruning and drift detection depend on.
func (r *render) admit(previous, current *unstructured.Unstructured) (effect stages.Effect, err error) {
	if previous != nil && jsondoc.Equal(previous.Object, current.Object) {
		return effect, nil
	}
	if current.GetAPIVersion() == "" || current.GetKind() == "" || current.GetName() == "" {
		return effect, errors.New("it needs an apiVersion, a kind and a name, each a string")
	}
	if !r.plain {
		if _, _, err := unstructured.NestedNullCoercingStringMap(current.Object, "metadata", "labels"); err != nil {
			return effect, err // setting the owner labels would drop the malformed labels
		}
		kubeobj.SetOwnerLabels(current, r.namespace, r.name)
	}
	after, err := kubeobj.DocumentOf(current)
	if err != nil || previous == nil {
		return stages.Effect{Created: after}, err
	}
	before, err := kubeobj.DocumentOf(previous)
	return stages.Effect{Changes: jsondoc.Diff(before, after)}, err
}

type identity struct{ group, name string }

func identityOf(object *unstructured.Unstructured) identity {
	return identity{object.GroupVersionKind().Group, kubeobj.NameOf(object)}
}

// pair returns, for each object of after, the index in before that it came from, or -1. An object with
// a new name counts as renamed if it is at the index of a removed object of the same kind.
func pair(before, after kubeobj.Objects) ([]int, error) {
	free := map[identity][]int{}
	for i, object := range before {
		free[identityOf(object)] = append(free[identityOf(object)], i)
	}
	sources := slices.Repeat([]int{-1}, len(after))
	taken := make([]bool, len(before))
	seen := map[identity]bool{}
	for i, object := range after {
		id := identityOf(object)
		if places := free[id]; len(places) > 0 {
			sources[i] = places[0]
			taken[places[0]] = true
			free[id] = places[1:]
		} else if seen[id] {
			return nil, fmt.Errorf("it returned %s twice", id.name)
		}
		seen[id] = true
	}
	for i := range min(len(before), len(after)) {
		if sources[i] < 0 && !taken[i] && before[i].GetKind() == after[i].GetKind() {
			sources[i] = i
		}
	}
	return sources, nil
}
