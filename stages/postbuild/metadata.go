package postbuild

import (
	"fmt"

	ssautils "github.com/fluxcd/pkg/ssa/utils"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

// decode keeps what Flux takes for Kubernetes objects. A list gives way to its items.
func (p *pass) decode() error {
	step := p.newStep(stages.StepDecoding, "")
	var kept []*object
	for _, o := range p.objects {
		switch {
		case !ssautils.IsKubernetesObject(o.Unstructured) && !p.spec.Preview:
			// Flux's controller refuses what "flux build" drops, and so nothing gets pruned.
			return fmt.Errorf("%s: %s needs an apiVersion, a kind and a name, each a string", o.file, kubeobj.NameOf(o.Unstructured))
		case o.IsList():
			items, err := p.unpack(o, &step)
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
	if p.objects = kept; len(step.Effects) > 0 {
		p.trace.Steps = append(p.trace.Steps, step)
	}
	return nil
}

func (p *pass) unpack(list *object, step *stages.Step) (items []*object, err error) {
	err = list.EachListItem(func(entry runtime.Object) (err error) {
		content, _ := entry.(*unstructured.Unstructured)
		item := &object{Unstructured: content, id: p.nextID, file: list.file}
		item.seen, err = kubeobj.DocumentOf(content)
		p.nextID++
		items, step.Effects = append(items, item), append(step.Effects, stages.Effect{Object: item.id, Created: item.seen})
		return err
	})
	return items, err
}

func (p *pass) addOwnerLabels() error {
	return p.edit(p.newStep(stages.StepOwnerLabels, ""), func(o *object) error {
		kubeobj.SetOwnerLabels(o.Unstructured, p.namespace, p.name)
		return nil
	})
}

func (p *pass) addCommonMetadata() error {
	common := p.spec.Kustomization.CommonMetadata
	if common == nil {
		return nil
	}
	return p.edit(p.newStep(stages.StepCommonMetadata, "/spec/commonMetadata"), func(o *object) error {
		ssautils.SetCommonMetadata([]*unstructured.Unstructured{o.Unstructured}, common.Labels, common.Annotations)
		return nil
	})
}
