package provenance

import (
	"fmt"
	"strings"

	"sigs.k8s.io/kustomize/kyaml/resid"

	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
	"github.com/sluice-gitops/sluice/stages/kit/schemalock"
)

// identity is all that a selector can see of an object, from one step on.
type identity struct {
	since               int
	id                  resid.ResId
	labels, annotations map[string]string
}

func (i identity) String() string { return kubeobj.ObjectName(i.id.Kind, i.id.Namespace, i.id.Name) }

func identityOf(document map[string]any, since int) identity {
	metadata, _ := document["metadata"].(map[string]any)
	group, version := resid.ParseGroupVersion(text(document["apiVersion"]))
	defer schemalock.Share()() // it tells the kind's scope
	gvk := resid.NewGvk(group, version, text(document["kind"]))
	return identity{
		since:       since,
		id:          resid.NewResIdWithNamespace(gvk, text(metadata["name"]), text(metadata["namespace"])),
		labels:      texts(metadata["labels"]),
		annotations: texts(metadata["annotations"]),
	}
}

// text returns a scalar as it was written, and "" for anything else.
func text(value any) string {
	switch value.(type) {
	case nil, map[string]any, []any:
		return ""
	}
	return fmt.Sprint(value)
}

func texts(value any) map[string]string {
	fields, _ := value.(map[string]any)
	result := make(map[string]string, len(fields))
	for key, scalar := range fields {
		result[key] = text(scalar)
	}
	return result
}

// timeline returns each identity that the object has had, oldest first.
func (o *Object) timeline() []identity {
	if o.identities != nil {
		return o.identities
	}
	created := o.events[0].Created
	head := newField(map[string]any{}, o.created(), "")
	for _, key := range []string{"apiVersion", "kind", "metadata"} {
		if value, has := created[key]; has {
			head.fields[key] = newField(value, o.created(), "/"+key)
		}
	}
	o.identities = []identity{identityOf(created, o.created())}
	for _, e := range o.events {
		changed := false
		for _, change := range e.Changes {
			if top, _, _ := strings.Cut(change.Field[1:], "/"); top == "apiVersion" || top == "kind" || top == "metadata" {
				head.apply(change, e.step)
				changed = true
			}
		}
		if changed {
			o.identities = append(o.identities, identityOf(head.document(), e.step))
		}
	}
	return o.identities
}

func (o *Object) first() identity { return o.timeline()[0] }

func (o *Object) last() identity { return o.timeline()[len(o.timeline())-1] }

// indexAt returns the place in the timeline that holds when step begins, or 0 before the object's creation.
func (o *Object) indexAt(step int) int {
	index := 0
	for i, identity := range o.timeline() {
		if identity.since < step {
			index = i
		}
	}
	return index
}

func (o *Object) identityAt(step int) identity { return o.timeline()[o.indexAt(step)] }
