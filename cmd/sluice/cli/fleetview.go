package cli

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/fluxcd/pkg/apis/meta"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api/fleet"
	"github.com/sluice-gitops/sluice/cmd/sluice/cli/internal/kube"
)

// fleetView prints one Fleet, or all if its name is empty.
type fleetView struct {
	out  *printer
	json bool
	name client.ObjectKey
}

// fleetSummary is the JSON of one Fleet.
type fleetSummary struct {
	Name string `json:"name"`
	fleet.Status
}

func (v fleetView) run(ctx context.Context, follow bool) error {
	connected, err := kube.ConnectAsUser()
	if err != nil {
		return err
	}
	chosen := func(raw *metav1.ListOptions) *client.ListOptions {
		options := &client.ListOptions{Namespace: v.name.Namespace, Raw: raw}
		if v.name.Name != "" {
			options.FieldSelector = fields.OneTermEqualSelector("metadata.name", v.name.Name)
		}
		return options
	}
	var list fleet.FleetList
	if err := connected.List(ctx, &list, chosen(nil)); err != nil {
		return err
	}
	if v.name.Name != "" && len(list.Items) == 0 {
		return fmt.Errorf("there is no Fleet %s", v.name)
	}
	if !follow {
		return v.show(list.Items)
	}
	indexer, _, watcher, _ := watchtools.NewIndexerInformerWatcher(&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, raw metav1.ListOptions) (runtime.Object, error) {
			list := &fleet.FleetList{}
			return list, connected.List(ctx, list, chosen(&raw))
		},
		WatchFuncWithContext: func(ctx context.Context, raw metav1.ListOptions) (watch.Interface, error) {
			return connected.Watch(ctx, &fleet.FleetList{}, chosen(&raw))
		},
	}, &fleet.Fleet{})
	defer watcher.Stop()
	for {
		select {
		case <-ctx.Done(): // to stop this kind of watcher does not close its channel
			return nil
		case <-watcher.ResultChan():
		}
		var current []fleet.Fleet
		for _, item := range indexer.List() {
			f, _ := item.(*fleet.Fleet)
			current = append(current, *f)
		}
		if v.out.terminal && !v.json {
			v.out.write("\x1b[H\x1b[2J")
		}
		if err := v.show(current); err != nil {
			return err
		}
	}
}

func (v fleetView) show(fleets []fleet.Fleet) error {
	summaries := []fleetSummary{}
	for _, f := range fleets {
		summaries = append(summaries, fleetSummary{f.Namespace + "/" + f.Name, f.Status})
	}
	slices.SortFunc(summaries, func(a, b fleetSummary) int { return strings.Compare(a.Name, b.Name) })
	if v.json {
		return v.out.json(struct {
			Fleets []fleetSummary `json:"fleets"`
		}{summaries})
	}
	for _, summary := range summaries {
		v.showOne(summary)
	}
	return v.out.err
}

func (v fleetView) showOne(f fleetSummary) {
	ready := cmp.Or(apimeta.FindStatusCondition(f.Conditions, meta.ReadyCondition), &metav1.Condition{Reason: "New", Message: "serve has yet to see it"})
	v.out.line(bold(f.Name), plain("  %s: %s", ready.Reason, brief(ready.Message)))
	rows := [][]span{{faint("WAVE"), faint("CLUSTER"), faint("STATE"), faint("REVISION"), {}}}
	for _, cluster := range f.Clusters {
		paint, marked := map[fleet.State]func(string) span{
			fleet.Healthy: green, fleet.Failed: red, fleet.Updating: cyan, fleet.Unreachable: yellow, fleet.Suspended: yellow, fleet.Held: yellow,
		}[cluster.State]
		if !marked {
			paint = faint
		}
		rows = append(rows, []span{{text: cluster.Wave}, {text: cluster.Name}, paint(string(cluster.State)), {text: brief(cmp.Or(cluster.Revision, "-"))}, {text: brief(cluster.Message)}})
	}
	widths := make([]int, len(rows[0]))
	for _, row := range rows {
		for i, cell := range row {
			widths[i] = max(widths[i], len(cell.text)+2)
		}
	}
	for _, row := range rows {
		line := []span{{text: "  "}}
		for i, cell := range row[:len(row)-1] {
			line = append(line, cell.padded(widths[i]))
		}
		v.out.line(append(line, row[len(row)-1])...)
	}
	v.out.line()
}

var longDigest = regexp.MustCompile(`(sha\d+:[0-9a-f]{8})[0-9a-f]+`)

// brief returns the first line of text, with its digests cut short.
func brief(text string) string {
	first, _, _ := strings.Cut(text, "\n")
	return longDigest.ReplaceAllString(first, "$1")
}
