package prune_test

import (
	"fmt"
	"testing"

	"github.com/fluxcd/cli-utils/pkg/object"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/sluice-gitops/sluice/internal/controller/prune"
)

func id(kind, name string) object.ObjMetadata {
	return object.ObjMetadata{GroupKind: schema.ParseGroupKind(kind), Namespace: "shop", Name: name}
}

func services(count int) (ids []object.ObjMetadata) {
	for i := range count {
		ids = append(ids, id("Service", fmt.Sprint("s", i)))
	}
	return ids
}

func removing(ids ...object.ObjMetadata) (removals []prune.Removal) {
	for _, id := range ids {
		removals = append(removals, prune.Removal{ID: id})
	}
	return removals
}

func child(outOf int, ids ...object.ObjMetadata) prune.Removal {
	return prune.Removal{ID: id("Kustomization", "child"), Takes: []prune.Loss{{Owner: "shop/child", IDs: ids, OutOf: outOf}}}
}

func TestJudge(t *testing.T) {
	policy := prune.Policy{Share: 50, Large: 10}
	for name, test := range map[string]struct {
		removals []prune.Removal
		outOf    int
		emptied  bool
		rendered []object.ObjMetadata
		// first is the reason of the first removal, and held counts all that have one.
		first string
		held  int
	}{
		"a few of many":               {removals: removing(services(3)...), outOf: 40},
		"most of a small one":         {removals: removing(services(8)...), outOf: 9},
		"all but one that moves":      {removals: removing(services(8)...), outOf: 9, emptied: true, first: "it would delete 8 of the 9 objects of the inventory, more than 50%", held: 8},
		"a few, and most move":        {removals: removing(services(2)...), outOf: 9, emptied: true},
		"a child, of which one moves": {removals: []prune.Removal{child(4, services(3)...)}, outOf: 5, first: "it would delete 3 of the 4 objects of the inventory of shop/child, more than 50%", held: 1},
		"just the share":              {removals: removing(services(5)...), outOf: 10},
		"more than the share":         {removals: removing(services(6)...), outOf: 10, first: "it would delete 6 of the 10 objects of the inventory, more than 50%", held: 6},
		"all, whatever is added":      {removals: removing(services(2)...), outOf: 2, rendered: services(9)[2:], first: "it would delete all of the inventory", held: 2},
		"a sole object":               {removals: removing(services(1)...), outOf: 1, first: "it would delete all of the inventory", held: 1},
		"a sole object, renamed":      {removals: removing(services(1)...), outOf: 1, rendered: services(2)[1:]},
		"all children, renamed":       {removals: []prune.Removal{child(3), child(2)}, outOf: 2},
		"a Namespace alone":           {removals: removing(id("Namespace", "shop"), id("Service", "a")), outOf: 5, first: "it would delete a Namespace", held: 1},
		"a claim":                     {removals: removing(id("PersistentVolumeClaim", "a")), outOf: 5, first: "it would delete a PersistentVolumeClaim", held: 1},
		"a CRD":                       {removals: removing(id("CustomResourceDefinition.apiextensions.k8s.io", "a")), outOf: 5, first: "it would delete a CustomResourceDefinition", held: 1},
		"another group's kind":        {removals: removing(id("Namespace.servicebus.example.com", "a")), outOf: 5},
		"a regenerated ConfigMap":     {removals: removing(id("ConfigMap", "a-8gf5t7h2km"), id("Service", "a")), outOf: 2, rendered: []object.ObjMetadata{id("ConfigMap", "a-bd926chk44")}},
		"one with no successor":       {removals: removing(id("ConfigMap", "a-8gf5t7h2km"), id("Service", "a")), outOf: 2, rendered: []object.ObjMetadata{id("ConfigMap", "b-bd926chk44")}, first: "it would delete all of the inventory", held: 2},
		"a child and all it has":      {removals: []prune.Removal{child(2, services(2)...)}, outOf: 5, first: "it would delete all of the inventory of shop/child", held: 1},
		"a child that was left":       {removals: []prune.Removal{child(4, services(1)...)}, outOf: 5},
		"a child with a claim":        {removals: []prune.Removal{child(4, id("PersistentVolumeClaim", "a"))}, outOf: 5, first: "it would delete a PersistentVolumeClaim that shop/child manages", held: 1},
		"children, added up":          {removals: []prune.Removal{child(5, services(4)...), child(5, services(4)...)}, outOf: 3, first: "it would delete 10 of the 13 objects of the inventory and those below it, more than 50%", held: 2},
		"a child out of sight":        {removals: []prune.Removal{{ID: id("Kustomization", "far"), Unseen: true}}, outOf: 5, first: "it would delete all that a Kustomization manages in other clusters", held: 1},
	} {
		t.Run(name, func(t *testing.T) {
			from := prune.Inventory{Size: test.outOf, Emptied: test.emptied}
			reasons, held := policy.Judge(test.removals, from, test.rendered), 0
			for _, reason := range reasons {
				if reason != "" {
					held++
				}
			}
			require.Equal(t, test.first, reasons[0])
			require.Equal(t, test.held, held)
			require.Equal(t, make([]string, len(reasons)), prune.Policy{Off: true}.Judge(test.removals, from, test.rendered))
		})
	}
}
