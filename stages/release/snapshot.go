package release

import (
	"slices"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/release/common"
	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// digestInput is what a snapshot's digest covers. Its JSON, including the order of fields, is helm-controller's,
// which upgrades a release whose digest it cannot reproduce.
type digestInput struct {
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
	seen := digestInput{Name: r.Name, Version: r.Version, Info: r.Info, Chart: r.Chart.Metadata, Manifest: r.Manifest, Namespace: r.Namespace, OCIDigest: ociDigest}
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

// isCurrentSnapshot reports whether a revision is unchanged since the snapshot was taken.
func isCurrentSnapshot(snapshot *helmv2.Snapshot, stored *revision) bool {
	return snapshot != nil && stored != nil && snapshot.Digest == stored.digest(snapshot.OCIDigest)
}

// isSnapshotOf reports whether a snapshot was taken of a revision, in whatever state. Numbers start again after an uninstall.
func isSnapshotOf(snapshot *helmv2.Snapshot, stored *revision) bool {
	return stored != nil && snapshot.Targets(stored.Name, stored.Namespace, stored.Version) && snapshot.LastDeployed.Unix() == stored.Info.LastDeployed.Unix()
}

// updateSnapshot fills a snapshot from Helm's record. It keeps the action, the tests and the OCI digest, which the
// record lacks.
func updateSnapshot(snapshot *helmv2.Snapshot, stored *revision) *helmv2.Snapshot {
	chart := stored.Chart.Metadata
	info := stored.Info
	snapshot.APIVersion = helmv2.CurrentSnapshotAPIVersion
	snapshot.Digest = stored.digest(snapshot.OCIDigest)
	snapshot.Name = stored.Name
	snapshot.Namespace = stored.Namespace
	snapshot.Version = stored.Version
	snapshot.Status = info.Status.String()
	snapshot.ChartName = chart.Name
	snapshot.ChartVersion = chart.Version
	snapshot.AppVersion = chart.AppVersion
	snapshot.ConfigDigest = digestValues(stored.Config)
	snapshot.FirstDeployed = metav1.NewTime(info.FirstDeployed)
	snapshot.LastDeployed = metav1.NewTime(info.LastDeployed)
	snapshot.Deleted = metav1.NewTime(info.Deleted)
	return snapshot
}

// addToHistory adds a revision to the history.
func (r *reconciliation) addToHistory(stored *revision) *helmv2.Snapshot {
	snapshot := &helmv2.Snapshot{Action: stored.metadata().action}
	if stored.Chart.Metadata.Version == r.desired.Version {
		snapshot.OCIDigest = r.desired.Digest
	}
	for _, earlier := range r.status.History { // the same chart version means the same artifact, since the version ends in its digest
		if earlier.ChartVersion == stored.Chart.Metadata.Version && snapshot.OCIDigest == "" {
			snapshot.OCIDigest = earlier.OCIDigest
		}
	}
	r.status.History = slices.DeleteFunc(r.status.History, func(s *helmv2.Snapshot) bool { return s.Version >= stored.Version })
	r.status.History = slices.Insert(r.status.History, 0, updateSnapshot(snapshot, stored))
	return snapshot
}

// refreshHistory updates each snapshot in the history from its revision.
func (r *reconciliation) refreshHistory() {
	for _, snapshot := range r.status.History {
		if stored := r.store.get(snapshot.Version); isSnapshotOf(snapshot, stored) {
			updateSnapshot(snapshot, stored)
		}
	}
}

// rollbackTarget returns the newest earlier snapshot of a revision that has been deployed, or nil.
// The status "superseded" does not say so: Helm also gives it to a failed revision whose rollback fails.
func (r *reconciliation) rollbackTarget(ignoreTests bool) *helmv2.Snapshot {
	history := r.status.History
	latest := r.status.History.Latest()
	neverDeployed := func(snapshot *helmv2.Snapshot) bool {
		if stored := r.store.get(snapshot.Version); isSnapshotOf(snapshot, stored) {
			return stored.describesFailure()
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

// trimHistoryTo keeps the snapshots back to target. It also drops those whose record Helm has deleted, which would
// pile up while a rollback keeps failing.
func (r *reconciliation) trimHistoryTo(target *helmv2.Snapshot) {
	if target == nil {
		r.status.History.TruncateIgnoringPreviousSnapshots()
		return
	}
	latest := r.status.History.Latest()
	r.status.History = slices.DeleteFunc(r.status.History, func(s *helmv2.Snapshot) bool {
		obsolete := s.Version < target.Version || r.store.get(s.Version) == nil
		return obsolete && s != latest && s != target
	})
}

func (r *reconciliation) latestDigest() string {
	if latest := r.status.History.Latest(); latest != nil {
		return latest.Digest
	}
	return ""
}
