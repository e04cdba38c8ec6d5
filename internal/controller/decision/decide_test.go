package decision_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/internal/controller/decision"
	"github.com/sluice-gitops/sluice/stages"
)

// known returns an object whose run has succeeded, with every fact observed and nothing due.
func known() decision.Observation {
	return decision.Observation{
		State:        decision.State{Run: decision.Run{Owned: true, PassedGate: true, Applied: true}},
		Inputs:       &decision.Inputs{},
		Policy:       &decision.Policy{},
		Dependencies: &decision.Dependencies{},
		Cluster:      &decision.Cluster{Answers: true},
		Admission:    &decision.Admission{},
		Pruning:      &decision.Followup{},
		Drift:        &decision.Followup{},
		Schedule:     &decision.Followup{After: time.Hour},
		Repair:       &decision.Repair{},
		Repairing:    new(false),
	}
}

func TestDecide(t *testing.T) {
	type edit = func(*decision.Observation)
	var (
		unready   = decision.NotReady("DependencyNotReady", "dependency")
		noSource  = decision.NotReady("ArtifactFailed", "source")
		noSecret  = &decision.NotReadyError{Message: "secret", FromDependency: true}
		badSpec   = &decision.NotReadyError{Message: "spec", Stalled: true}
		release   = func(o *decision.Observation) { o.RendersAfterDependencies = true }
		waits     = func(o *decision.Observation) { o.Dependencies.NotReady = unready }
		changed   = func(o *decision.Observation) { o.Inputs.Change = decision.SpecChanged }
		suspended = func(o *decision.Observation) { o.Suspended = true }
		deleted   = func(o *decision.Observation) { o.Deleting = true }
		cleanup   = func(o *decision.Observation) { o.NeedsCleanup = true }
		remote    = func(o *decision.Observation) { o.Remote = true }
		silent    = func(o *decision.Observation) { o.Cluster.Answers = false }
		blamed    = func(o *decision.Observation) { o.Unreachable = true }
		drifted   = func(o *decision.Observation) { o.Drift.Trigger = decision.Drift }
		interval  = func(o *decision.Observation) { o.Schedule = &decision.Followup{Trigger: decision.Interval} }
	)
	lacks := func(err *decision.NotReadyError) edit {
		return func(o *decision.Observation) { o.Inputs.NotReady = err }
	}
	in := func(phase decision.Phase) edit {
		return func(o *decision.Observation) {
			o.Run = decision.Run{Owned: true, Phase: phase, PassedGate: phase > decision.AtGate, Applied: phase == decision.Checking}
		}
	}
	failed := func(passedGate bool) edit {
		return func(o *decision.Observation) { o.Run = decision.Run{Owned: true, Failed: true, PassedGate: passedGate} }
	}
	admission := func(a decision.Admission) edit { return func(o *decision.Observation) { o.Admission = &a } }
	policy := func(p decision.Policy) edit {
		return func(o *decision.Observation) {
			o.HasPolicy = true
			o.Policy = &p
		}
	}
	do := func(action decision.Action) decision.Decision { return decision.Decision{Action: action} }
	start := func(trigger decision.Trigger) decision.Decision {
		return decision.Decision{Action: decision.Start, Trigger: trigger}
	}
	block := func(err *decision.NotReadyError, supersede bool) decision.Decision {
		return decision.Decision{Action: decision.Block, NotReady: err, Supersede: supersede}
	}
	idle := decision.Decision{Action: decision.Idle, RequeueAfter: time.Hour}
	gate := in(decision.AtGate)

	for name, test := range map[string]struct {
		given []edit
		want  decision.Decision
	}{
		"idles until the interval":                        {nil, idle},
		"starts at the interval":                          {[]edit{interval}, start(decision.Interval)},
		"supersedes a render for new inputs":              {[]edit{in(decision.Rendering), changed}, start(decision.SpecChanged)},
		"supersedes a health check for new inputs":        {[]edit{in(decision.Checking), changed}, start(decision.SpecChanged)},
		"lets nothing interrupt a write":                  {[]edit{in(decision.Writing), changed, suspended, deleted}, do(decision.Wait)},
		"starts over when the log is behind":              {[]edit{gate, func(o *decision.Observation) { o.Run.Owned = false }}, start(decision.LogBehind)},
		"suspends before it looks at inputs":              {[]edit{suspended, changed}, do(decision.Suspend)},
		"finalizes what needs no cleanup":                 {[]edit{deleted, suspended}, do(decision.Finalize)},
		"deletes nothing when its CRD goes":               {[]edit{deleted, cleanup, gate, func(o *decision.Observation) { o.DeletedWith = "the CRD" }}, do(decision.Finalize)},
		"cleans up in spite of a dependency":              {[]edit{deleted, cleanup, gate, waits}, do(decision.Admit)},
		"uninstalls in spite of a dependency":             {[]edit{release, deleted, cleanup, changed, waits}, start(decision.SpecChanged)},
		"keeps a rollback if the render is the same":      {[]edit{gate, waits, func(o *decision.Observation) { o.Inputs.Recheck = &decision.Recheck{Rejected: true} }}, do(decision.KeepRollback)},
		"ends a rollback if the render is new":            {[]edit{gate, waits, func(o *decision.Observation) { o.Inputs.Recheck = &decision.Recheck{} }}, do(decision.EndRollback)},
		"rolls back in spite of a dependency":             {[]edit{gate, waits, func(o *decision.Observation) { o.Inputs.Rollback = true }}, do(decision.Admit)},
		"renders a Kustomization before its dependencies": {[]edit{changed, waits}, start(decision.SpecChanged)},
		"holds a Kustomization at the gate":               {[]edit{gate, waits}, block(unready, false)},
		"renders a release after its dependencies":        {[]edit{release, changed, waits}, block(unready, true)},
		"discards a release's render at the gate":         {[]edit{release, gate, waits}, block(unready, true)},
		"blames a missing source":                         {[]edit{lacks(noSource), waits}, block(noSource, true)},
		"blames a dependency for a missing Secret":        {[]edit{lacks(noSecret), waits}, block(unready, true)},
		"blames the Secret once dependencies are ready":   {[]edit{lacks(noSecret)}, block(noSecret, true)},
		"blames a release's dependency for its source":    {[]edit{release, lacks(noSource), waits}, block(unready, true)},
		"blames no dependency for a bad spec":             {[]edit{release, lacks(badSpec), waits}, block(badSpec, true)},
		"blames a dependency for a failed render":         {[]edit{failed(false), waits}, decision.Decision{Action: decision.Block, NotReady: unready, RequeueAfter: time.Hour}},
		"blames no dependency for a failed apply":         {[]edit{failed(true), waits}, idle},
		"admits a render":                                 {[]edit{gate}, do(decision.Admit)},
		"refuses before all else":                         {[]edit{gate, admission(decision.Admission{Refusal: "cycle", PeersRendering: true, Unchanged: true})}, decision.Decision{Action: decision.Refuse, Refusal: "cycle"}},
		"refuses a takeover with no right to it":          {[]edit{gate, func(o *decision.Observation) { o.Refusal = "forbidden" }}, decision.Decision{Action: decision.Refuse, Refusal: "forbidden"}},
		"waits for peers before it skips apply":           {[]edit{gate, admission(decision.Admission{PeersRendering: true, Unchanged: true})}, do(decision.AwaitPeers)},
		"holds a deletion for approval":                   {[]edit{gate, deleted, cleanup, admission(decision.Admission{Held: true})}, do(decision.AwaitApproval)},
		"skips apply when nothing has changed":            {[]edit{gate, admission(decision.Admission{Unchanged: true})}, do(decision.SkipApply)},
		"holds a change before it asks for dependencies":  {[]edit{gate, waits, policy(decision.Policy{Holds: true})}, do(decision.AwaitPolicy)},
		"holds no rollback":                               {[]edit{gate, policy(decision.Policy{Holds: true}), func(o *decision.Observation) { o.Inputs.Rollback = true }}, do(decision.Admit)},
		"holds a deletion that deletes objects":           {[]edit{gate, deleted, cleanup, policy(decision.Policy{HoldsDeletions: true}), admission(decision.Admission{Deletes: 1})}, do(decision.AwaitPolicy)},
		"holds no deletion whose objects have moved":      {[]edit{gate, deleted, cleanup, policy(decision.Policy{HoldsDeletions: true})}, do(decision.Admit)},
		"deletes nothing for an object that is restored":  {[]edit{gate, deleted, cleanup, policy(decision.Policy{IsRestored: true})}, do(decision.Finalize)},
		"rolls back before it takes a newer change":       {[]edit{failed(true), changed, func(o *decision.Observation) { o.RollsBack = true }}, do(decision.RollBack)},
		"finishes the health checks of a new render":      {[]edit{in(decision.Checking), changed, policy(decision.Policy{}), func(o *decision.Observation) { o.Run.Unproven = true }}, do(decision.Wait)},
		"waits for a silent cluster":                      {[]edit{gate, remote, silent}, do(decision.AwaitCluster)},
		"keeps back a cluster that missed its turn":       {[]edit{gate, remote, func(o *decision.Observation) { o.Cluster.MissedTurn = true }}, do(decision.AwaitCluster)},
		"retries when a cluster is back":                  {[]edit{failed(true), remote, blamed}, start(decision.Retry)},
		"does not retry while the cluster is away":        {[]edit{failed(true), remote, blamed, silent}, idle},
		"repairs drift during a health check":             {[]edit{in(decision.Checking), drifted}, start(decision.Drift)},
		"repairs no drift from a failed apply":            {[]edit{failed(true), drifted}, idle},
		"prunes before it repairs":                        {[]edit{drifted, interval, func(o *decision.Observation) { o.Pruning.Trigger = decision.DeletionsDue }}, start(decision.DeletionsDue)},
		"comes back for the earliest of its waits":        {[]edit{func(o *decision.Observation) { o.Drift.After = time.Minute }}, decision.Decision{Action: decision.Idle, RequeueAfter: time.Minute}},
	} {
		t.Run(name, func(t *testing.T) {
			seen := known()
			for _, given := range test.given {
				given(&seen)
			}
			require.Equal(t, test.want, decision.Decide(seen))
			lazily, _ := decideLazily(t, seen)
			require.Equal(t, test.want, lazily, "with only the facts that it asks for")
		})
	}
}

// decideLazily reveals each fact of all when it is asked for.
func decideLazily(t *testing.T, all decision.Observation) (next decision.Decision, asked []decision.Fact) {
	seen := decision.Observation{State: all.State}
	reveal := map[decision.Fact]func(){
		decision.InputsFact:       func() { seen.Inputs = all.Inputs },
		decision.PolicyFact:       func() { seen.Policy = all.Policy },
		decision.DependenciesFact: func() { seen.Dependencies = all.Dependencies },
		decision.ClusterFact:      func() { seen.Cluster = all.Cluster },
		decision.AdmissionFact:    func() { seen.Admission = all.Admission },
		decision.PruningFact:      func() { seen.Pruning = all.Pruning },
		decision.DriftFact:        func() { seen.Drift = all.Drift },
		decision.ScheduleFact:     func() { seen.Schedule = all.Schedule },
		decision.RepairFact:       func() { seen.Repair = all.Repair },
		decision.RepairingFact:    func() { seen.Repairing = all.Repairing },
	}
	for next = decision.Decide(seen); next.Action == decision.Observe; next = decision.Decide(seen) {
		require.NotContains(t, asked, next.Fact)
		asked = append(asked, next.Fact)
		reveal[next.Fact]()
	}
	return next, asked
}

func TestARunUnderWayCostsOnlyItsInputs(t *testing.T) {
	seen := known()
	seen.Run = decision.Run{Owned: true, Phase: decision.Rendering}
	_, asked := decideLazily(t, seen)
	require.Equal(t, []decision.Fact{decision.InputsFact}, asked)
}

func TestChange(t *testing.T) {
	type slots = map[string]string
	owner := stages.Owner{UID: "a", Generation: 1}
	for name, test := range map[string]struct {
		owner         stages.Owner
		before, after slots
		want          decision.Trigger
	}{
		"none":                            {owner, slots{"source": "1", "origins": "1"}, slots{"source": "1"}, ""},
		"another object of the same name": {stages.Owner{UID: "b", Generation: 1}, nil, nil, decision.New},
		"the spec before the source":      {stages.Owner{UID: "a", Generation: 2}, slots{"source": "1"}, slots{"source": "2"}, decision.SpecChanged},
		"the source before a request":     {stages.Owner{UID: "a", Generation: 1, RequestedAt: "now"}, slots{"source": "1"}, slots{"source": "2"}, decision.SourceChanged},
		"a request":                       {stages.Owner{UID: "a", Generation: 1, RequestedAt: "now"}, nil, nil, decision.Requested},
		"a variable":                      {owner, slots{"variables": "1"}, slots{"variables": "2"}, decision.VariablesChanged},
		"a first credential":              {owner, nil, slots{"credentials": "1"}, decision.CredentialsChanged},
		"a rollback before its source":    {owner, slots{"source": "2"}, slots{"source": "1", "rollback": "1"}, decision.Rollback},
		"the end of a rollback":           {owner, slots{"rollback": "1"}, nil, decision.RollbackEnded},
		"a deletion during a rollback":    {stages.Owner{UID: "a", Generation: 2, Deleting: true}, slots{"rollback": "1"}, nil, decision.Deleted},
	} {
		t.Run(name, func(t *testing.T) {
			recorded := decision.RunInputs{Owner: owner, Payloads: stages.NewPayloads(nil, test.before)}
			require.Equal(t, test.want, decision.Change(recorded, decision.RunInputs{Owner: test.owner, Payloads: stages.NewPayloads(nil, test.after)}))
		})
	}
}
