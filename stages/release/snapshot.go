package release

import (
	"slices"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/release/common"
	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// observation is what a snapshot's digest covers. Its JSON, order included, is
// helm-controller's, which upgrades a release whose digest it cannot repeat.
type observation struct {
	Name      string            `json:"name"`
	Version   int               `json:"version"`
	Info      *releasev1.Info   `json:"info"`
	Chart     *chart.Metadata   `json:"chartMetadata"`
	Config    map[string]any    `json:"config"`
	Manifest  string            `json:"manifest"`
	Hooks     []*releasev1.Hook `json:"hooks"`
	Namespace string            `json:"namespace"`
	OCIDigest string            `json:"ociDigest,omitempty"`
}

func (r *revision) digest(ociDigest string) string {
	seen := observation{Name: r.Name, Version: r.Version, Info: r.Info, Chart: r.Chart.Metadata, Manifest: r.Manifest, Namespace: r.Namespace, OCIDigest: ociDigest}
	if len(r.Config) > 0 {
		seen.Config = r.Config
	}
	for _, hook := range r.Hooks {
		if !isTest(hook) { // anyone may run helm test
			seen.Hooks = append(seen.Hooks, hook)
		}
	}
	return digestJSON(seen).String()
}

func isTest(hook *releasev1.Hook) bool { return slices.Contains(hook.Events, releasev1.HookTest) }

// describes reports whether a revision is still as the snapshot saw it.
func describes(snapshot *helmv2.Snapshot, stored *revision) bool {
	return snapshot != nil && stored != nil && snapshot.Digest == stored.digest(snapshot.OCIDigest)
}

// isOf reports whether a snapshot was taken of a revision, in whatever state. Numbers start again after an uninstall.
func isOf(snapshot *helmv2.Snapshot, stored *revision) bool {
	return stored != nil && snapshot.Targets(stored.Name, stored.Namespace, stored.Version) && snapshot.LastDeployed.Unix() == stored.Info.LastDeployed.Unix()
}

// observe fills a snapshot, but for what Helm's record does not say: the action, the tests and the artifact.
func observe(snapshot *helmv2.Snapshot, stored *revision) *helmv2.Snapshot {
	chart, info := stored.Chart.Metadata, stored.Info
	snapshot.APIVersion, snapshot.Digest = helmv2.CurrentSnapshotAPIVersion, stored.digest(snapshot.OCIDigest)
	snapshot.Name, snapshot.Namespace, snapshot.Version, snapshot.Status = stored.Name, stored.Namespace, stored.Version, info.Status.String()
	snapshot.ChartName, snapshot.ChartVersion, snapshot.AppVersion = chart.Name, chart.Version, chart.AppVersion
	snapshot.ConfigDigest = digestValues(stored.Config)
	snapshot.FirstDeployed, snapshot.LastDeployed, snapshot.Deleted = metav1.NewTime(info.FirstDeployed), metav1.NewTime(info.LastDeployed), metav1.NewTime(info.Deleted)
	return snapshot
}

// remember adds a revision to the history.
func (r *reconciliation) remember(stored *revision) *helmv2.Snapshot {
	snapshot := &helmv2.Snapshot{Action: stored.mark().action}
	if stored.Chart.Metadata.Version == r.want.Version {
		snapshot.OCIDigest = r.want.Digest
	}
	for _, earlier := range r.status.History { // a version that ends in an artifact's digest is that artifact's
		if earlier.ChartVersion == stored.Chart.Metadata.Version && snapshot.OCIDigest == "" {
			snapshot.OCIDigest = earlier.OCIDigest
		}
	}
	r.status.History = slices.DeleteFunc(r.status.History, func(s *helmv2.Snapshot) bool { return s.Version >= stored.Version })
	r.status.History = slices.Insert(r.status.History, 0, observe(snapshot, stored))
	return snapshot
}

// refreshHistory follows what Helm has done to the revisions that the history has.
func (r *reconciliation) refreshHistory() {
	for _, snapshot := range r.status.History {
		if stored := r.store.get(snapshot.Version); isOf(snapshot, stored) {
			observe(snapshot, stored)
		}
	}
}

// rollbackTarget returns the newest earlier snapshot of a revision that has been deployed, or nil.
// The status "superseded" does not say so: Helm also gives it to a failed revision whose rollback fails.
func (r *reconciliation) rollbackTarget(ignoreTests bool) *helmv2.Snapshot {
	history, latest := r.status.History, r.status.History.Latest()
	neverDeployed := func(snapshot *helmv2.Snapshot) bool {
		if stored := r.store.get(snapshot.Version); isOf(snapshot, stored) {
			return stored.endedBadly()
		}
		return slices.ContainsFunc(history, func(older *helmv2.Snapshot) bool {
			return older.Version < snapshot.Version && older.Status == common.StatusDeployed.String()
		})
	}
	return slices.DeleteFunc(slices.Clone(history), func(s *helmv2.Snapshot) bool { return s != latest && neverDeployed(s) }).Previous(ignoreTests)
}

// trimHistory keeps the snapshots back to the one that a rollback would restore.
func (r *reconciliation) trimHistory() {
	if r.object.GetActiveRetry(false) != nil {
		r.trimHistoryTo(nil)
	} else {
		r.trimHistoryTo(r.rollbackTarget(r.ignoresTests()))
	}
}

// trimHistoryTo also drops the failures that Helm has forgotten, which a rollback that keeps failing would pile up.
func (r *reconciliation) trimHistoryTo(target *helmv2.Snapshot) {
	if target == nil {
		r.status.History.TruncateIgnoringPreviousSnapshots()
		return
	}
	latest := r.status.History.Latest()
	r.status.History = slices.DeleteFunc(r.status.History, func(s *helmv2.Snapshot) bool {
		return s != latest && s != target && (s.Version < target.Version || r.store.get(s.Version) == nil)
	})
}

func (r *reconciliation) latestDigest() string {
	if latest := r.status.History.Latest(); latest != nil {
		return latest.Digest
	}
	return ""
}
