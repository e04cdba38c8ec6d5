package web

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/internal/history"
	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/internal/provenance/diff"
	"github.com/sluice-gitops/sluice/internal/provenance/findings"
	"github.com/sluice-gitops/sluice/internal/view"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/store"
)

// version is one render of one owner in a checkout.
type version struct {
	// id is a hash of the report, so a link holds for anyone who has the same files.
	id string
	// cluster is the name of the [CheckoutCluster].
	cluster string
	*findings.RunReport
	events store.Run
	// record is the events whose payloads the report reads. An equal, earlier render may have left its own in events.
	record store.Run
}

// newVersion gives a run that could not start one event that says why.
func newVersion(cluster string, report *findings.RunReport, events store.Run) (*version, error) {
	if len(events) == 0 {
		event := store.Event{Stage: store.Start, Next: store.End, Outcome: store.Failed, Time: time.Now(), Message: report.Error}
		if report.Skipped {
			event.Outcome = store.Superseded
		}
		events = store.Run{{Event: event}}
	}
	id, err := fingerprint(struct {
		Cluster string
		Report  *findings.RunReport
	}{cluster, report})
	events = slices.Clone(events) // several clusters may share one run
	v := &version{id: id, cluster: cluster, RunReport: report, events: events, record: events}
	for i := range events {
		events[i].Run = id
		events[i].Object = v.keyOf(report.Run)
	}
	return v, err
}

// keyOf returns the key of a run of the version's cluster.
func (v *version) keyOf(run *provenance.Run) bus.Key {
	key := keyOf(run)
	if v.cluster != "" {
		key.Cluster = strings.TrimSuffix(v.cluster+"/"+run.Cluster, "/")
	}
	return key
}

// after returns the owner's versions with v as the newest.
func (v *version) after(earlier []*version) []*version {
	if len(earlier) > 0 && earlier[len(earlier)-1].id == v.id {
		v.events = earlier[len(earlier)-1].events // keep the time at which this version first appeared
	}
	others := slices.DeleteFunc(slices.Clone(earlier), func(other *version) bool { return other.id == v.id })
	return append(others[max(len(others)+1-keptVersions, 0):], v)
}

func (v *version) owner() view.Owner {
	names := slices.Sorted(maps.Keys(v.objects()))
	owner := view.Owner{
		Key: v.keyOf(v.Run), State: view.Ready, Message: v.Error, Revision: v.Chart,
		Run: v.id, AppliedRun: v.id, Objects: len(names), Inventory: func() []string { return names },
	}
	if v.Run.Parent != nil {
		owner.Parent = v.keyOf(v.Run.Parent)
	}
	for _, finding := range v.Findings {
		if finding.Severity == stages.Warning {
			owner.Warnings = append(owner.Warnings, api.Warning{Code: string(finding.Code), At: finding.At, Message: finding.Message, Fix: finding.Fix})
		} else if finding.Code == stages.RunSkipped {
			owner.Message = finding.Message
		}
	}
	if v.Error != "" {
		owner.State = view.Failed
	} else if v.Skipped {
		owner.State = view.Skipped
	}
	return owner
}

// objects returns the rendered objects by name. v may be nil.
func (v *version) objects() map[string]*provenance.Object {
	objects := map[string]*provenance.Object{}
	if v != nil {
		for _, object := range v.Run.Rendered() {
			objects[object.Name()] = object
		}
	}
	return objects
}

// changesSince lists the changes from before, which is nil for the oldest version.
func (v *version) changesSince(before *version, query history.Query) (changes []history.Change) {
	last := v.events.Last()
	was := before.objects()
	is := v.objects()
	both := maps.Clone(was)
	maps.Copy(both, is)
	for _, name := range slices.Sorted(maps.Keys(both)) {
		if !query.MatchesObject(name) || !query.MatchesRevision(last.Revision, last.Time) {
			continue
		}
		change := history.Change{Run: v.id, Owner: last.Object, Time: last.Time, Object: name}
		switch {
		case before == nil:
			change.Action = history.Present
		case was[name] == nil:
			change.Action = diff.Create
		case is[name] == nil:
			change.Action = diff.Prune
		}
		var inFocus bool
		change.Attribution, inFocus = diff.Attribute(v.Run, was[name], is[name], query.Focus)
		differs := change.Action != "" || len(change.Fields) > 0
		if inFocus && differs {
			change.Action = cmp.Or(change.Action, diff.Update)
			changes = append(changes, change)
		}
	}
	return changes
}
