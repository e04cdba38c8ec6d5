package overview_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/fluxcd/pkg/apis/meta"
	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/api/fleet"
	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/overview"
	"github.com/sluice-gitops/sluice/internal/view"
)

func key(kind, name string) bus.Key { return controller.KeyOf(controller.NewRef(kind, "ns", name)) }

func owner(name string, state view.State) view.Owner {
	return view.Owner{Key: key("Kustomization", name), State: state, Applied: "main@sha1:1"}
}

func waiting(name string, dependencies ...string) view.Owner {
	waits := owner(name, view.Waiting)
	waits.Reason = meta.DependencyNotReadyReason
	for _, dependency := range dependencies {
		waits.WaitsFor = append(waits.WaitsFor, key("Kustomization", dependency))
	}
	return waits
}

func with(owner view.Owner, change func(*view.Owner)) view.Owner {
	change(&owner)
	return owner
}

func listsOf(summary view.Attention) map[string][]view.Item {
	return map[string][]view.Item{
		"failed": summary.Failures, "source": summary.Sources, "held": summary.Held,
		"rollback": summary.Rollbacks, "suspended": summary.Suspended, "waiting": summary.Waiting,
	}
}

// describe returns a line for each item, such as "failed a: b c".
func describe(summary view.Attention) (lines []string) {
	for title, items := range listsOf(summary) {
		for _, item := range items {
			line := title + " " + item.Name + ":"
			for _, blocked := range item.Blocks {
				line += " " + blocked.Name
			}
			lines = append(lines, strings.TrimSuffix(line, ":"))
		}
	}
	return lines
}

func TestWhatWaitsIsFoldedBelowItsCause(t *testing.T) {
	source := view.Owner{Key: key("GitRepository", "repo"), State: view.Failed}
	noWorker := func(o *view.Owner) { o.Reason = controller.NoWorkerReason }
	rolledBackFleet := view.Owner{Key: key(fleet.Kind, "shop"), State: view.Ready, RolledBack: true, Fleet: &fleet.Status{}}
	tests := map[string]struct {
		owners, sources []view.Owner
		want            []string
		fails           bool
	}{
		"all is ready": {owners: []view.Owner{owner("a", view.Ready), owner("b", view.Progressing)}},
		"a chain": {
			owners: []view.Owner{waiting("c", "b"), waiting("b", "a"), owner("a", view.Failed)},
			want:   []string{"failed a: b c"}, fails: true,
		},
		"two causes": {
			owners: []view.Owner{owner("a", view.Failed), owner("b", view.Failed), waiting("c", "a", "b")},
			want:   []string{"failed a: c", "failed b: c"}, fails: true,
		},
		"a wait for a run under way is no failure": {
			owners: []view.Owner{owner("a", view.Progressing), waiting("b", "a"), waiting("c", "b")},
			want:   []string{"waiting b: c"},
		},
		"a dependency that does not exist": {
			owners: []view.Owner{with(waiting("b", "a"), func(o *view.Owner) { o.Message = "dependency 'ns/a' not found" })},
			want:   []string{"failed b"}, fails: true,
		},
		"a source": {
			owners:  []view.Owner{with(owner("a", view.Failed), func(o *view.Owner) { o.WaitsFor = []bus.Key{source.Key} }), waiting("b", "a")},
			sources: []view.Owner{source},
			want:    []string{"source repo: a b"}, fails: true,
		},
		"a dependency that was suspended before it applied": {
			owners: []view.Owner{with(owner("a", view.Suspended), func(o *view.Owner) { o.Applied = "" }), waiting("b", "a")},
			want:   []string{"suspended a: b"},
		},
		"a dependency that holds deletions": {
			owners: []view.Owner{with(owner("a", view.Waiting), func(o *view.Owner) {
				o.Held = 1
				o.Deletions = &api.Deletions{}
			}), waiting("b", "a")},
			want: []string{"held a: b"},
		},
		"one missing worker is one failure": {
			owners: []view.Owner{with(owner("a", view.Failed), noWorker), with(owner("b", view.Failed), noWorker)},
			want:   []string{"failed a: b"}, fails: true,
		},
		"a Fleet's rollback stands for those of its members": {
			owners: []view.Owner{rolledBackFleet, with(owner("member", view.Ready), func(o *view.Owner) {
				o.Parent = rolledBackFleet.Key
				o.RolledBack = true
			})},
			want: []string{"rollback shop"},
		},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			seen := view.Overview{Owners: test.owners, Sources: test.sources}
			overview.Summarize(&seen)
			require.ElementsMatch(t, test.want, describe(seen.Summary))
			require.Equal(t, test.fails, seen.Fails())
		})
	}
}

func TestNoStuckOwnerIsLeftOutInAnyGraph(t *testing.T) {
	for seed := range uint64(2000) {
		random := rand.New(rand.NewPCG(seed, 0))
		count := 1 + random.IntN(8)
		var seen view.Overview
		for i := range count {
			next := owner(fmt.Sprint(i), []view.State{view.Ready, view.Progressing, view.Failed, view.Suspended}[random.IntN(4)])
			if random.IntN(2) == 0 {
				next = waiting(fmt.Sprint(i), fmt.Sprint(random.IntN(count)), fmt.Sprint(random.IntN(count)))
			}
			seen.Owners = append(seen.Owners, next)
		}
		overview.Summarize(&seen)
		var listed []bus.Key
		for _, items := range listsOf(seen.Summary) {
			for _, item := range items {
				listed = append(append(listed, item.Key), item.Blocks...)
			}
		}
		for _, owner := range seen.Owners {
			needsNobody := owner.State == view.Ready || owner.State == view.Progressing
			require.Equal(t, !needsNobody, slices.Contains(listed, owner.Key), "seed %d, owner %s", seed, owner.Name)
		}
	}
}

func TestTheNextCommand(t *testing.T) {
	changedBy := func(hashes ...string) func(*view.Owner) {
		return func(o *view.Owner) {
			o.Failure = &api.Failure{}
			for _, hash := range hashes {
				o.Failure.Changes = append(o.Failure.Changes, api.Change{Commits: []api.Commit{{Hash: hash}}})
			}
		}
	}
	tests := map[string]view.Owner{
		"sluice rollback ns/a":                           with(owner("a", view.Failed), func(o *view.Owner) { o.CanRollBack = true }),
		"git revert 0123456789ab":                        with(owner("a", view.Failed), changedBy("0123456789abcdef", "0123456789abcdef")),
		"git revert --mainline 1 0123456789ab":           with(with(owner("a", view.Failed), changedBy("0123456789abcdef")), func(o *view.Owner) { o.Failure.Changes[0].Commits[0].Merge = true }),
		"sluice rollback --release ns/a":                 with(owner("a", view.Failed), func(o *view.Owner) { o.Reason = api.RollbackFailedReason }),
		"kubectl -n ns describe kustomization a":         with(owner("a", view.Failed), changedBy("0123456789abcdef", "fedcba9876543210")),
		`kubectl -n ns describe kustomization 'a; rm b'`: owner("a; rm b", view.Failed),
	}
	for want, failed := range tests {
		seen := view.Overview{Owners: []view.Owner{failed}}
		overview.Summarize(&seen)
		require.Equal(t, want, seen.Summary.Failures[0].Next)
	}
}

func TestNarrowKeepsWhatTheNamedOwnerWaitsFor(t *testing.T) {
	seen := view.Overview{Owners: []view.Owner{owner("a", view.Failed), waiting("b", "a"), waiting("c", "b"), owner("other", view.Failed)}}
	seen.Sources = []view.Owner{{Key: key("GitRepository", "own"), State: view.Failed}, {Key: key("GitRepository", "other"), State: view.Failed}}
	seen.Owners[1].Source = seen.Sources[0].Key
	require.True(t, overview.Narrow(&seen, func(key bus.Key) bool { return key.Name == "b" }))
	overview.Summarize(&seen)
	require.ElementsMatch(t, []string{"failed a: b", "source own"}, describe(seen.Summary))
	require.False(t, overview.Narrow(&seen, func(bus.Key) bool { return false }))
}
