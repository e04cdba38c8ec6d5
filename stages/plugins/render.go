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

// render is a run's objects, with the ids that its traces know them by.
type render struct {
	// namespace and name are those in the owner labels, which a plain render lacks.
	namespace, name string
	plain           bool

	objects kubeobj.Objects
	order   []stages.ObjectID
	nextID  stages.ObjectID
}

// readRender returns what the stage before the plug-in at place has left.
func readRender(ctx context.Context, job *stages.Job, spec stages.Spec, place int) (*render, error) {
	before := stages.PostBuild
	if place > 0 {
		before = spec.Plugins[place-1].Name
	}
	trace, traceErr := stages.TraceSlot(before).Get(ctx, job.Payloads)
	objects, objectsErr := stages.ObjectsSlot.Get(ctx, job.Payloads)
	r := &render{namespace: job.Namespace, name: spec.Kustomization.OwnerName(job.Name), plain: spec.Plain, objects: objects, order: trace.Order, nextID: trace.NextID}
	return r, errors.Join(traceErr, objectsErr)
}

// replace takes objects for its own, and returns how they differ. After an error it is as it was.
func (r *render) replace(objects kubeobj.Objects) (effects []stages.Effect, err error) {
	if len(objects) == 0 && len(r.objects) > 0 {
		return nil, errors.New("it returned no objects, which would prune them all")
	}
	sources, err := pair(r.objects, objects)
	if err != nil {
		return nil, err
	}
	order, nextID, kept := make([]stages.ObjectID, len(objects)), r.nextID, make([]bool, len(r.objects))
	for i, object := range objects {
		var was *unstructured.Unstructured
		if source := sources[i]; source >= 0 {
			was, order[i], kept[source] = r.objects[source], r.order[source], true
		} else {
			order[i], nextID = nextID, nextID+1
		}
		effect, err := r.admit(was, object)
		if err != nil {
			return nil, fmt.Errorf("its object %d, %s: %w", i, kubeobj.NameOf(object), err)
		}
		if effect.Object = order[i]; effect.Created != nil || effect.Changes != nil {
			effects = append(effects, effect)
		}
	}
	for i, id := range r.order {
		if !kept[i] {
			effects = append(effects, stages.Effect{Object: id, Deleted: true})
		}
	}
	r.objects, r.order, r.nextID = objects, order, nextID
	return effects, nil
}

// admit checks an object that is new or changed, and gives it the owner labels, which pruning and drift go by.
func (r *render) admit(was, is *unstructured.Unstructured) (effect stages.Effect, err error) {
	if was != nil && jsondoc.Equal(was.Object, is.Object) {
		return effect, nil
	}
	if is.GetAPIVersion() == "" || is.GetKind() == "" || is.GetName() == "" {
		return effect, errors.New("it needs an apiVersion, a kind and a name, each a string")
	}
	if !r.plain {
		if _, _, err := unstructured.NestedNullCoercingStringMap(is.Object, "metadata", "labels"); err != nil {
			return effect, err // setting ours would drop them all
		}
		kubeobj.SetOwnerLabels(is, r.namespace, r.name)
	}
	after, err := kubeobj.DocumentOf(is)
	if err != nil || was == nil {
		return stages.Effect{Created: after}, err
	}
	before, err := kubeobj.DocumentOf(was)
	return stages.Effect{Changes: jsondoc.Diff(before, after)}, err
}

type identity struct{ group, name string }

func identityOf(object *unstructured.Unstructured) identity {
	return identity{object.GroupVersionKind().Group, kubeobj.NameOf(object)}
}

// pair returns, for each object of after, the index in before that it came from, or -1.
// One with a new name is taken for the object of its kind that stood in its place, if that is gone.
func pair(before, after kubeobj.Objects) ([]int, error) {
	free := map[identity][]int{}
	for i, object := range before {
		free[identityOf(object)] = append(free[identityOf(object)], i)
	}
	sources, taken, seen := slices.Repeat([]int{-1}, len(after)), make([]bool, len(before)), map[identity]bool{}
	for i, object := range after {
		id := identityOf(object)
		if places := free[id]; len(places) > 0 {
			sources[i], taken[places[0]], free[id] = places[0], true, places[1:]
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
