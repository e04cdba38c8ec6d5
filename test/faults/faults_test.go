package faults

import (
	"context"
	"flag"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/api/fleet"
)

var (
	faultCount = flag.Int("faults", 18, "how many faults to cause")
	faultSeed  = flag.Uint64("seed", 1, "what decides their kinds, victims and lengths")
)

const (
	// The next commit comes when a cluster begins to apply the last, or after commitEvery.
	commitEvery = 4 * time.Second
	// longFault outlasts the lease of a job, and that of the leader.
	longFault = 13 * time.Second
)

// fault is a kind of harm. cause picks a victim, and returns what does the harm, for as long as last blocks.
type fault struct {
	name  string
	cause func(dice *rand.Rand) (victim string, harm func(last func()))
}

func pick[T any](dice *rand.Rand, from []T) T { return from[dice.IntN(len(from))] }

func (l *layout) faults() []fault {
	onPod := func(harm func(*pod, func())) func(*rand.Rand) (string, func(func())) {
		return func(dice *rand.Rand) (string, func(func())) {
			p := pick(dice, l.pods)
			return p.name, func(last func()) { harm(p, last) }
		}
	}
	onCluster := func(harm func(*cluster, func())) func(*rand.Rand) (string, func(func())) {
		return func(dice *rand.Rand) (string, func(func())) {
			c := pick(dice, l.clusters)
			return c.name, func(last func()) { harm(c, last) }
		}
	}
	return []fault{
		{"kill a process", onPod(func(p *pod, _ func()) { p.signal(syscall.SIGKILL) })},
		{"freeze a process", onPod(func(p *pod, last func()) {
			p.signal(syscall.SIGSTOP)
			last()
			p.signal(syscall.SIGCONT)
		})},
		{"kill the children that render", func(dice *rand.Rand) (string, func(func())) {
			p := pick(dice, slices.DeleteFunc(slices.Clone(l.pods), func(p *pod) bool { return !strings.HasPrefix(p.name, "render") }))
			return p.name, func(last func()) { l.t.Logf("killed %d children of %s", p.killChildren(l.t, last), p.name) }
		}},
		{"cut a process off NATS", onPod(func(p *pod, last func()) { whileCut(last, p.nats...) })},
		{"kill a NATS node", func(dice *rand.Rand) (string, func(func())) {
			node := pick(dice, l.nats.Nodes)
			return node.Name, func(last func()) {
				node.Kill()
				last()
				assert.NoError(l.t, node.Start(l.t.Context()))
			}
		}},
		{"freeze a NATS node", func(dice *rand.Rand) (string, func(func())) {
			node := pick(dice, l.nats.Nodes)
			return node.Name, func(last func()) {
				assert.NoError(l.t, node.Freeze())
				last()
				assert.NoError(l.t, node.Thaw())
			}
		}},
		{"fill a NATS node's disk", func(dice *rand.Rand) (string, func(func())) {
			node := pick(dice, l.nats.Nodes)
			return node.Name, func(last func()) {
				assert.NoError(l.t, node.FillDisk(l.t.Context()))
				last()
				node.Kill() // JetStream needs a restart after a failed write
				assert.NoError(l.t, node.Start(l.t.Context()))
			}
		}},
		{"cut off an API server", onCluster(func(c *cluster, last func()) { whileCut(last, c.wire) })},
		{"restart an API server", onCluster(func(c *cluster, _ func()) {
			whileCut(func() { assert.NoError(l.t, c.Restart()) }, c.wire) // the cut ends the watches that would delay it
		})},
	}
}

func whileCut(last func(), wires ...*wire) {
	for _, w := range wires {
		w.cut()
		defer w.mend()
	}
	last()
}

// TestFaults sleeps only to give faults their length and their moment.
func TestFaults(t *testing.T) {
	l := startLayout(t)
	revision := l.commit(1)
	l.createFleet("[]")
	l.awaitFleet(revision, fleet.Complete, "edge=Healthy", "hub=Healthy", "remote=Healthy")

	var commits atomic.Int64
	commits.Store(1)
	storm, calm := context.WithCancel(t.Context())
	go func() {
		defer calm()
		t.Log("faults:", l.causeFaults(func() int { return int(commits.Load()) }))
	}()
	for storm.Err() == nil {
		_ = l.awaitAnyAt(int(commits.Load()), commitEvery) // if not, the next overtakes it
		revision = l.commit(int(commits.Add(1)))
	}

	began, last := time.Now(), int(commits.Load())
	l.awaitFleet(revision, fleet.Complete, "edge=Healthy", "hub=Healthy", "remote=Healthy")
	t.Logf("all clusters were at commit %d, the last, %s after the last fault", last, time.Since(began).Round(time.Second))
	for _, c := range l.clusters {
		member := &api.Kustomization{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "shop." + c.name}}
		assert.NoError(t, l.clusters[0].Client.Get(t.Context(), client.ObjectKeyFromObject(member), member))
		assert.Nil(t, member.Status.Deletions, "in %s", c.name)
		l.wantAt(c, last)
		h := l.checkHistory(c)
		t.Logf("%s: %d commits applied, in %d writes and %d deletes", c.name, len(h.commits), h.writes, h.deletes)
	}
	t.Logf("log: %+v", l.checkLog())
}

// causeFaults strikes in bursts. Each waits for a commit to get through after the one
// before, and not for that one's end: so faults overlap, and hit a layout that is at work.
func (l *layout) causeFaults(commits func() int) (caused map[string]int) {
	var harming sync.WaitGroup
	defer harming.Wait()
	dice, kinds, victims := rand.New(rand.NewPCG(*faultSeed, 0)), l.faults(), map[string]*sync.Mutex{}
	caused = map[string]int{}
	for i := range *faultCount {
		if i%len(kinds) == 0 { // so that a short run has every kind
			dice.Shuffle(len(kinds), func(a, b int) { kinds[a], kinds[b] = kinds[b], kinds[a] })
		}
		kind := kinds[i%len(kinds)]
		victim, harm := kind.cause(dice)
		length := pick(dice, []time.Duration{100 * time.Millisecond, 500 * time.Millisecond, time.Second, 2 * time.Second, 4 * time.Second, longFault})
		delay := time.Duration(dice.Int64N(int64(time.Second)))
		if caused[kind.name]++; victims[victim] == nil {
			victims[victim] = &sync.Mutex{}
		}
		turn := victims[victim]
		harming.Go(func() {
			time.Sleep(delay)
			turn.Lock()
			defer turn.Unlock()
			l.t.Logf("%s %s: %s, %s", time.Now().Format("15:04:05.000"), kind.name, victim, length)
			harm(func() { time.Sleep(length) })
		})
		if dice.IntN(3) == 0 && !assert.NoError(l.t, l.awaitAnyAt(commits()+1, 2*time.Minute), "no commit gets through after fault %d", i+1) {
			break
		}
	}
	return caused
}
