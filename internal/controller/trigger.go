package controller

import (
	"time"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/store"
)

// trigger is why a run starts: the reason of its first event. None is "".
type trigger string

const (
	onFirstSight   trigger = "New"
	onDeletion     trigger = "Deleted"
	onSpec         trigger = "SpecChanged"
	onRevision     trigger = "SourceChanged"
	onVariables    trigger = "VariablesChanged"
	onValues       trigger = "ValuesChanged"
	onNewRevision  trigger = "ReleaseChanged"
	onCredential   trigger = "CredentialsChanged"
	onDrift        trigger = "Drift"
	onRequest      trigger = "Requested"
	onRollback     trigger = "Rollback"
	onRelease      trigger = "RollbackEnded"
	onDeletionsDue trigger = "DeletionsDue"
	onHandover     trigger = "Handover"
	onOldLog       trigger = "LogBehind"
	onResume       trigger = "Resumed"
	onRetry        trigger = store.RetryReason
	onInterval     trigger = store.IntervalReason
)

// shortestInterval keeps a tiny interval from becoming a tight loop.
const shortestInterval = time.Second

// routine reports whether the run only keeps up what is Ready already.
func (t trigger) routine() bool { return t == onInterval || t == onDrift || t == onHandover }

func (t trigger) message() string {
	return map[trigger]string{
		onFirstSight:   "the object is new to this log",
		onDeletion:     "the object is being deleted",
		onSpec:         "the spec changed",
		onRevision:     "the source changed",
		onVariables:    "a variable changed",
		onValues:       "a ConfigMap or Secret with values changed",
		onNewRevision:  "the last render is not for the release's next revision",
		onCredential:   "a Secret or ConfigMap with credentials changed",
		onDrift:        "an object drifted",
		onRequest:      "a reconcile was requested",
		onRollback:     "a rollback was requested",
		onRelease:      "the rollback was released, or the source changed",
		onDeletionsDue: "deletions that had to wait may go ahead",
		onHandover:     "an object passes between this Kustomization and another",
		onOldLog:       "the status is newer than the log",
		onResume:       "the run before was cut short",
		onRetry:        "the run before failed",
		onInterval:     "the interval passed",
	}[t]
}

// change says how a run that started now would differ from r.
func (r *run) change(owner stages.Owner, inputs *stages.Payloads) trigger {
	recorded := r.engine.Payloads(r.First())
	switch {
	case owner.Deleting && !r.owner.Deleting:
		return onDeletion
	case owner.UID != r.owner.UID:
		return onFirstSight
	case owner.Generation != r.owner.Generation:
		return onSpec
	case stages.SourceSlot.Digest(inputs) != stages.SourceSlot.Digest(recorded):
		return onRevision
	case stages.SpecSlot.Digest(inputs) != stages.SpecSlot.Digest(recorded):
		return onSpec
	case stages.VariablesSlot.Digest(inputs) != stages.VariablesSlot.Digest(recorded):
		return onVariables
	case stages.ValuesSlot.Digest(inputs) != stages.ValuesSlot.Digest(recorded):
		return onValues
	case credentialsSlot.Digest(inputs) != credentialsSlot.Digest(recorded):
		return onCredential
	case owner.RequestedAt != r.owner.RequestedAt:
		return onRequest
	}
	return ""
}

// due says why the ended run r should be repeated now, or else how long that
// will be: 0 for never. It counts from the run's end, which a restart keeps.
func (r *run) due(interval, retryInterval time.Duration) (trigger, time.Duration) {
	reason := onInterval
	switch r.Last().Outcome {
	case store.Superseded:
		return onResume, 0
	case store.Failed:
		reason, interval = onRetry, retryInterval
	case store.Succeeded:
	}
	if interval <= 0 {
		return "", 0
	}
	if wait := time.Until(r.Last().Time.Add(max(interval, shortestInterval))); wait > 0 {
		return "", wait
	}
	return reason, 0
}
