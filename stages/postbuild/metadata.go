package postbuild

import (
	"fmt"

	ssautils "github.com/fluxcd/pkg/ssa/utils"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

// decode keeps the documents that Flux accepts as Kubernetes objects, and replaces each list with its items.
func (ed *editor) decode() error {
	step := ed.newStep(stages.StepDecoding, "")
	var kept []*object
	for _, o := range ed.objects {
		switch {
		case !ssautils.IsKubernetesObject(o.Unstructured) && !ed.spec.Preview:
			// "flux build" drops such a document, but Flux's controller fails on it, so nothing is pruned.
			return fmt.Errorf("%s: %s needs an apiVersion, a kind and a name, each a string", o.file, kubeobj.NameOf(o.Unstructured))
		case o.IsList():
			items, err := ed.unpack(o, &step)
			if err != nil {
				return fmt.Errorf("%s: %s: %w", o.file, kubeobj.NameOf(o.Unstructured), err)
			}
			kept = append(kept, items...)
		case ssautils.IsKubernetesObject(o.Unstructured) && !ssautils.IsKustomization(o.Unstructured):
			kept = append(kept, o)
			continue
		}
		step.Effects = append(step.Effects, stages.Effect{Object: o.id, Deleted: true})
	}
	ed.objects = kept
	if len(step.Effects) > 0 {
		ed.trace.Steps = append(ed.trace.Steps, step)
	}
	return nil
}

func (ed *editor) unpack(list *object, step *stages.Step) (items []*object, err error) {
	err = list.EachListItem(func(entry runtime.Object) (err error) {
		content, _ := entry.(*unstructured.Unstructured)
		item := &object{Unstructured: content, id: ed.nextID, file: list.file}
		item.seen, err = kubeobj.DocumentOf(content)
		ed.nextID++
		items = append(items, item)
		step.Effects = append(step.Effects, stages.Effect{Object: item.id, Created: item.seen})
		return err
	})
	return items, err
}

func (ed *editor) addOwnerLabels() error {
	return ed.edit(ed.newStep(stages.StepOwnerLabels, ""), func(o *object) error {
		kubeobj.SetOwnerLabels(o.Unstructured, ed.namespace, ed.name)
		return nil
	})
}

func (ed *editor) addCommonMetadata() error {
	common := ed.spec.Kustomization.CommonMetadata
	if common == nil {
		return nil
	}
	return ed.edit(ed.newStep(stages.StepCommonMetadata, "/spec/commonMetadata"), func(o *object) error {
		ssautils.SetCommonMetadata([]*unstructured.Unstructured{o.Unstructured}, common.Labels, common.Annotations)
		return nil
	})
}
