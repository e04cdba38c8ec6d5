package decision

import (
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/store"
)

// Trigger is why a run starts. It becomes the reason of the run's first event.
type Trigger string

// The triggers.
const (
	New                Trigger = "New"
	Deleted            Trigger = "Deleted"
	SpecChanged        Trigger = "SpecChanged"
	PluginsChanged     Trigger = "PluginsChanged"
	SourceChanged      Trigger = "SourceChanged"
	VariablesChanged   Trigger = "VariablesChanged"
	ValuesChanged      Trigger = "ValuesChanged"
	ReleaseChanged     Trigger = "ReleaseChanged"
	CredentialsChanged Trigger = "CredentialsChanged"
	Drift              Trigger = "Drift"
	Requested          Trigger = "Requested"
	Rollback           Trigger = "Rollback"
	RollbackRecheck    Trigger = "RollbackRecheck"
	RollbackKept       Trigger = "RollbackKept"
	RollbackEnded      Trigger = "RollbackEnded"
	DeletionsDue       Trigger = "DeletionsDue"
	DeletionsHeld      Trigger = "DeletionsHeld"
	Handover           Trigger = "Handover"
	LogBehind          Trigger = "LogBehind"
	Resumed            Trigger = "Resumed"
	Retry              Trigger = store.RetryReason
	Interval           Trigger = store.IntervalReason
)

// IsRoutine reports whether the run only maintains an object that is Ready already.
func (t Trigger) IsRoutine() bool {
	return t == Interval || t == Drift || t == Handover || t == DeletionsHeld
}

// Repeats reports whether the run only does again what the run before it did.
func (t Trigger) Repeats() bool { return t == Interval || t == Retry }

// Message describes the trigger for people.
func (t Trigger) Message() string {
	return map[Trigger]string{
		New:                "the object is new to this log",
		Deleted:            "the object is being deleted",
		SpecChanged:        "the spec changed",
		PluginsChanged:     "the configuration of the plug-ins changed",
		SourceChanged:      "the source changed",
		VariablesChanged:   "a variable changed",
		ValuesChanged:      "a ConfigMap or Secret with values changed",
		ReleaseChanged:     "the last render is not for the release's next revision",
		CredentialsChanged: "a Secret or ConfigMap with credentials changed",
		Drift:              "an object drifted",
		Requested:          "a reconcile was requested",
		Rollback:           "a rollback was requested",
		RollbackEnded:      "the rollback has ended",
		RollbackRecheck:    "an input changed, and the rollback ends if the render changes too",
		RollbackKept:       "the render has not changed, so the rollback holds",
		DeletionsDue:       "deletions that had to wait may go ahead",
		DeletionsHeld:      "deletions that wait for approval must be marked",
		Handover:           "an object passes from one owner to another",
		LogBehind:          "the status is newer than the log",
		Resumed:            "the run before was cut short",
		Retry:              "the run before failed",
		Interval:           "the interval passed",
	}[t]
}

// RunInputs is what a run starts with. Only the digests of the payloads are read.
type RunInputs struct {
	Owner    stages.Owner
	Payloads *stages.Payloads
}

// Change says how the current inputs differ from those of a recorded run, or returns "".
func Change(recorded, current RunInputs) Trigger {
	before := recorded.Payloads
	now := current.Payloads
	wasHolding := stages.RollbackSlot.IsSet(before) && !stages.RollbackSlot.IsSet(now)
	wasRechecking := stages.RejectedAnswersSlot.IsSet(before) && !stages.RejectedAnswersSlot.IsSet(now)
	leftRollback := wasHolding || wasRechecking
	switch {
	case stages.RollbackSlot.IsSet(now) && !stages.RollbackSlot.Equal(before, now):
		return Rollback
	case leftRollback && !current.Owner.Deleting:
		return RollbackEnded
	case current.Owner.Deleting && !recorded.Owner.Deleting:
		return Deleted
	case current.Owner.UID != recorded.Owner.UID:
		return New
	case current.Owner.Generation != recorded.Owner.Generation:
		return SpecChanged
	case !stages.SourceSlot.Equal(before, now):
		return SourceChanged
	case !stages.SpecSlot.Equal(before, now):
		return SpecChanged
	case !stages.VariablesSlot.Equal(before, now):
		return VariablesChanged
	case !stages.ValuesSlot.Equal(before, now):
		return ValuesChanged
	case !stages.CredentialsSlot.Equal(before, now):
		return CredentialsChanged
	case current.Owner.RequestedAt != recorded.Owner.RequestedAt:
		return Requested
	}
	return ""
}
