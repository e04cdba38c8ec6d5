package prune_test

import (
	"maps"
	"testing"
	"time"

	"github.com/fluxcd/pkg/apis/meta"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/internal/controller/prune"
)

func defaultPolicy() prune.Policy { return prune.Policy{Share: 50, Large: 10} }

// threeFolders has a root with the children a and b.
func threeFolders() revision {
	r := revision{}
	r.add("root", "r1", "r2")
	r.addChild("root", "a", "a")
	r.add("a", "a1", "a2", "a3", "a4")
	r.addChild("root", "b", "b")
	r.add("b", "b1", "b2", "b3")
	return r
}

type states = map[string]api.DeletionState

func TestPlan(t *testing.T) {
	commit := func(c *cluster, change func(revision)) {
		c.commit(change)
		require.True(t, c.settle())
	}
	for name, test := range map[string]struct {
		play    func(*cluster)
		deleted []string
		states  states
		// owners has the owner that some objects end up with.
		owners map[string]string
	}{
		"prunes an object that no one renders": {
			play:    func(c *cluster) { commit(c, func(r revision) { r.remove("a4") }) },
			deleted: []string{"a4"},
		},
		"prunes nothing without spec.prune": {
			play: func(c *cluster) {
				c.owners["a"].Spec.Prune = false
				commit(c, func(r revision) { r.remove("a4") })
			},
		},
		"holds the loss of a whole inventory": {
			play:   func(c *cluster) { commit(c, func(r revision) { r.remove("b1", "b2", "b3") }) },
			states: states{"b1": api.DeletionHeld, "b2": api.DeletionHeld, "b3": api.DeletionHeld},
		},
		"holds nothing with the guard off": {
			play: func(c *cluster) {
				c.policy.Off = true
				commit(c, func(r revision) { r.remove("b1", "b2", "b3") })
			},
			deleted: []string{"b1", "b2", "b3"},
		},
		"holds a volume claim, and prunes what goes with it": {
			play: func(c *cluster) {
				commit(c, func(r revision) { r.add("a", "pvc") })
				commit(c, func(r revision) { r.remove("pvc", "a4") })
			},
			deleted: []string{"a4"},
			states:  states{"pvc": api.DeletionHeld},
		},
		"keeps holding through later commits": {
			play: func(c *cluster) {
				commit(c, func(r revision) { r.remove("b1", "b2", "b3") })
				commit(c, func(r revision) { r.add("b", "b1", "b2") })
			},
			states: states{"b3": api.DeletionHeld},
		},
		"deletes what was approved": {
			play: func(c *cluster) {
				commit(c, func(r revision) { r.remove("b1", "b2", "b3") })
				c.approve("b")
			},
			deleted: []string{"b1", "b2", "b3"},
		},
		"takes an approval for one set only": {
			play: func(c *cluster) {
				commit(c, func(r revision) { r.add("a", "pvc1", "pvc2") })
				commit(c, func(r revision) { r.remove("pvc1") })
				c.approve("a")
				commit(c, func(r revision) { r.remove("pvc2") })
			},
			states: states{"pvc1": api.DeletionHeld, "pvc2": api.DeletionHeld},
		},
		"holds a child that would take its objects along": {
			play:   func(c *cluster) { commit(c, func(r revision) { r.removeChild("b") }) },
			states: states{"b": api.DeletionHeld},
		},
		"judges a child again that is resumed before it is pruned": {
			play: func(c *cluster) {
				commit(c, func(r revision) { r.add("b", "pvc") })
				commit(c, func(r revision) { r.removeChild("b") })
				// This is what a failed apply leaves if b was suspended, and so took nothing along.
				c.owners["root"].Status.Deletions = &api.Deletions{Groups: []api.DeletionGroup{
					{DeletionFate: api.DeletionFate{State: api.DeletionDue}, Objects: []string{"Kustomization/ns/b"}},
				}}
			},
			states: states{"b": api.DeletionHeld},
		},
		"lets one approval replace a claim once": {
			play: func(c *cluster) {
				commit(c, func(r revision) { r.add("a", "pvc") })
				commit(c, func(r revision) { r["root"].immutable["pvc"] = 1 })
				c.approve("a")
				for c.force.replaced == 0 {
					require.True(t, c.step("a", false))
				}
				c.commit(func(r revision) { r["root"].immutable["pvc"] = 2 })
			},
			states: states{"pvc": api.DeletionHeld},
		},
		"leaves the objects with a rolled-back child that is renamed": {
			play: func(c *cluster) {
				commit(c, func(r revision) { r.add("b", "b4") })
				c.rollBack("b", c.owners["b"].rollback.targets[0])
				require.True(t, c.settle())
				commit(c, func(r revision) {
					r.removeChild("b")
					r.addChild("root", "c", "b")
				})
			},
			deleted: []string{"b4"},
			states:  states{"b": api.DeletionHeld},
			owners:  map[string]string{"b1": "b"},
		},
		"hands a moved object over": {
			play:   func(c *cluster) { commit(c, func(r revision) { r.move("a1", "b") }) },
			owners: map[string]string{"a1": "b"},
		},
		"hands an object to a new grandchild": {
			play: func(c *cluster) {
				commit(c, func(r revision) {
					r.addChild("b", "c", "c")
					r.move("a1", "c")
				})
			},
			owners: map[string]string{"a1": "c"},
		},
		"keeps the objects of a renamed child": {
			play: func(c *cluster) {
				commit(c, func(r revision) {
					r.removeChild("b")
					r.addChild("root", "c", "b")
				})
			},
			owners: map[string]string{"b1": "c", "b2": "c", "b3": "c"},
		},
		"leaves a contested object with its owner": {
			play:   func(c *cluster) { commit(c, func(r revision) { r.add("b", "a1") }) },
			owners: map[string]string{"a1": "a"},
		},
		"waits for a peer that the same commit breaks": {
			play: func(c *cluster) {
				commit(c, func(r revision) {
					r.remove("a4")
					r.setBroken("b", true)
				})
			},
			states: states{"a4": api.DeletionUndecided},
		},
		"does not wait for a broken peer whose files are untouched": {
			play: func(c *cluster) {
				commit(c, func(r revision) { r.setBroken("b", true) })
				commit(c, func(r revision) { r.remove("a4") })
			},
			deleted: []string{"a4"},
		},
		"waits for a broken peer whose files change": {
			play: func(c *cluster) {
				commit(c, func(r revision) { r.setBroken("b", true) })
				commit(c, func(r revision) { r.move("a4", "b") })
			},
			states: states{"a4": api.DeletionUndecided},
		},
		"does not wait for a suspended peer whose files are untouched": {
			play: func(c *cluster) {
				c.suspend("b", true)
				commit(c, func(r revision) { r.remove("a4") })
			},
			deleted: []string{"a4"},
		},
		"waits for a suspended peer whose files change": {
			play: func(c *cluster) {
				c.suspend("b", true)
				commit(c, func(r revision) { r.move("a4", "b") })
			},
			states: states{"a4": api.DeletionUndecided},
		},
		"waits for a child that a suspended peer has yet to make": {
			play: func(c *cluster) {
				c.suspend("b", true)
				commit(c, func(r revision) { r.addChild("b", "c", "c") })
				commit(c, func(r revision) { r.move("a4", "c") })
			},
			states: states{"a4": api.DeletionUndecided},
		},
		"waits for a suspended child that moves to another parent": {
			play: func(c *cluster) {
				c.suspend("b", true)
				commit(c, func(r revision) {
					r.removeChild("b")
					r.addChild("a", "b", "b")
					r.move("r2", "b")
				})
			},
			states: states{"r2": api.DeletionUndecided},
		},
		"keeps waiting for a suspended child while the rename of its parent is stuck": {
			play: func(c *cluster) {
				c.commit(func(r revision) {
					r.addChild("b", "k", "k")
					r.add("k", "k1")
					r.move("a4", "k")
				})
				for c.owners["k"] == nil {
					c.step("root", false)
					c.step("a", false)
					c.step("b", false)
				}
				c.suspend("k", true)
				require.True(t, c.settle())
				c.now = c.now.Add(time.Hour)
				c.commit(func(r revision) {
					r.removeChild("b")
					r.addChild("root", "n", "b")
				})
				for range 12 {
					c.step("root", true)
					c.step("a", false)
					c.step("b", false)
				}
				commit(c, func(revision) {})
			},
			states: states{"a4": api.DeletionUndecided, "b": api.DeletionUndecided},
		},
		"waits for a Kustomization that is rolled back before it takes an object": {
			play: func(c *cluster) {
				c.commit(func(r revision) { r.move("a4", "b") })
				c.step("b", false)
				c.rollBack("b", c.owners["b"].admitted)
				require.True(t, c.settle())
			},
			states: states{"a4": api.DeletionUndecided},
		},
		"prunes beside a Kustomization that is rolled back": {
			play: func(c *cluster) {
				first := c.owners["b"].admitted
				commit(c, func(r revision) { r.add("b", "b4") })
				c.rollBack("b", first)
				require.True(t, c.settle())
				commit(c, func(r revision) { r.remove("a4") })
			},
			deleted: []string{"b4", "a4"},
		},
		"holds a child that a rollback drops": {
			play: func(c *cluster) {
				first := c.owners["b"].admitted
				commit(c, func(r revision) {
					r.addChild("b", "k", "k")
					for _, object := range []string{"a4", "b1", "b2"} {
						r.move(object, "k")
					}
				})
				c.rollBack("b", first)
				require.True(t, c.settle())
			},
			states: states{"k": api.DeletionHeld},
		},
		"deletes with its owner an object whose move came to nothing": {
			play: func(c *cluster) {
				c.policy.Off = true
				c.commit(func(r revision) { r.move("a4", "b") })
				for _, name := range []string{"root", "root", "b", "b", "a", "a", "a", "a"} {
					c.step(name, false)
				}
				require.Equal(t, states{"a4": api.DeletionMoving}, c.states())
				c.commit(func(r revision) { r.remove("a4") })
				c.owners["a"].DeletionTimestamp = new(metav1.Now())
				c.suspend("root", true)
				c.step("b", false)
				c.step("b", false)
			},
			deleted: []string{"a1", "a2", "a3", "a4"},
		},
		"waits for a suspended peer to which an earlier commit copied the object": {
			play: func(c *cluster) {
				c.suspend("b", true)
				commit(c, func(r revision) { r.add("b", "a4") })
				commit(c, func(r revision) { r.edit("a", func(f *folder) { f.objects = f.objects[:3] }) })
			},
			states: states{"a4": api.DeletionUndecided},
		},
		"does not wait for a suspended peer that gained other objects earlier": {
			play: func(c *cluster) {
				c.suspend("b", true)
				commit(c, func(r revision) { r.add("b", "b4") })
				commit(c, func(r revision) { r.remove("a4") })
			},
			deleted: []string{"a4"},
		},
		"finishes the move when the peer resumes": {
			play: func(c *cluster) {
				c.suspend("b", true)
				commit(c, func(r revision) { r.move("a4", "b") })
				c.suspend("b", false)
			},
			owners: map[string]string{"a4": "b"},
		},
		"remembers a hold when the log is lost": {
			play: func(c *cluster) {
				commit(c, func(r revision) { r.remove("b1", "b2", "b3") })
				c.restart(true)
			},
			states: states{"b1": api.DeletionHeld, "b2": api.DeletionHeld, "b3": api.DeletionHeld},
		},
		"takes an object on another cluster for another object": {
			play: func(c *cluster) {
				c.owners["b"].Spec.KubeConfig = kubeConfig("")
				c.commit(func(r revision) { r.move("a4", "b") })
				// The model has one cluster, so a must apply before b does.
				for _, name := range []string{"root", "root", "b", "b", "root", "root", "a", "a", "a", "a"} {
					c.step(name, false)
				}
			},
			deleted: []string{"a4"},
		},
		"knows a cluster by its identity": {
			play: func(c *cluster) {
				c.oneCluster = true
				c.owners["b"].Spec.KubeConfig = kubeConfig("")
				c.commit(func(r revision) { r.move("a4", "b") })
				for _, name := range []string{"root", "root", "b", "b", "root", "root", "a", "a", "a", "a"} {
					c.step(name, false)
				}
			},
			owners: map[string]string{"a4": "b"},
		},
		"knows a cluster with or without its Secret's default key": {
			play: func(c *cluster) {
				c.owners["a"].Spec.KubeConfig = kubeConfig("")
				c.owners["b"].Spec.KubeConfig = kubeConfig("value")
				commit(c, func(r revision) { r.move("a4", "b") })
			},
			owners: map[string]string{"a4": "b"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(defaultPolicy(), threeFolders())
			require.True(t, c.settle())
			c.now = c.now.Add(time.Hour)
			test.play(c)
			require.True(t, c.settle())
			require.ElementsMatch(t, test.deleted, c.deleted)
			require.Equal(t, maps.Collect(maps.All(test.states)), c.states())
			for object, owner := range test.owners {
				require.Equal(t, owner, c.objects[object], object)
			}
		})
	}
}

func kubeConfig(key string) *meta.KubeConfigReference {
	return &meta.KubeConfigReference{SecretRef: &meta.SecretKeyReference{Name: "remote", Key: key}}
}
