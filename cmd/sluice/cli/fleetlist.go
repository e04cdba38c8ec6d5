package cli

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api/fleet"
	"github.com/sluice-gitops/sluice/cmd/sluice/cli/internal/kube"
	"github.com/sluice-gitops/sluice/cmd/sluice/cli/internal/output"
)

// listFleets prints the Fleet of that name, or all if name is empty. With follow, it prints again after each change.
func listFleets(ctx context.Context, out *output.Printer, name client.ObjectKey, format output.Format, follow bool) error {
	cluster, err := kube.ConnectAsUser()
	if err != nil {
		return err
	}
	listOptions := func(raw *metav1.ListOptions) *client.ListOptions {
		options := &client.ListOptions{Namespace: name.Namespace, Raw: raw}
		if name.Name != "" {
			options.FieldSelector = fields.OneTermEqualSelector("metadata.name", name.Name)
		}
		return options
	}
	var list fleet.FleetList
	if err := cluster.List(ctx, &list, listOptions(nil)); err != nil {
		return err
	}
	if name.Name != "" && len(list.Items) == 0 {
		return fmt.Errorf("there is no Fleet %s", name)
	}
	if !follow {
		return out.Fleets(list.Items, format)
	}
	indexer, _, watcher, _ := watchtools.NewIndexerInformerWatcher(&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, raw metav1.ListOptions) (runtime.Object, error) {
			list := &fleet.FleetList{}
			return list, cluster.List(ctx, list, listOptions(&raw))
		},
		WatchFuncWithContext: func(ctx context.Context, raw metav1.ListOptions) (watch.Interface, error) {
			return cluster.Watch(ctx, &fleet.FleetList{}, listOptions(&raw))
		},
	}, &fleet.Fleet{})
	defer watcher.Stop()
	for {
		select {
		case <-ctx.Done(): // this kind of watcher never closes its channel
			return nil
		case <-watcher.ResultChan():
		}
		var current []fleet.Fleet
		for _, item := range indexer.List() {
			f, _ := item.(*fleet.Fleet)
			current = append(current, *f)
		}
		if format != output.JSON {
			out.ClearScreen()
		}
		if err := out.Fleets(current, format); err != nil {
			return err
		}
	}
}
