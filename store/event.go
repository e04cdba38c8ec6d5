package store

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sluice-gitops/sluice/bus"
)

// Format is the version of the events and envelopes that this build writes.
// Adding a field does not change it: readers skip fields that they do not know.
const Format = 1

// LocalCluster is the cluster that holds the reconciled objects themselves.
const LocalCluster = "local"

// FolderKind is the kind of a run that renders a folder of a checkout, which no object asked for.
const FolderKind = "Folder"

// MirrorSuffix follows a source's kind in the runs that download an artifact from another controller.
// It separates them from the runs of that controller, which may share the log.
const MirrorSuffix = "Mirror"

// RepairSuffix follows an object's kind in the runs that apply its last applied render again, while a newer one fails.
// They form a chain of their own, beside the object's.
const RepairSuffix = "Repair"

// OwnerKind returns the kind of the object that the runs under a key are for.
func OwnerKind(key bus.Key) string {
	return strings.TrimSuffix(strings.TrimSuffix(key.Kind, MirrorSuffix), RepairSuffix)
}

// The reasons to start a run whose inputs have not changed. Only such a run can be quiet: see [Event.Anchor].
const (
	IntervalReason = "Interval"
	RetryReason    = "Retry"
)

// The two ends of every route.
const (
	// Start is the stage of a run's first event.
	Start = "start"
	// End is what a run's last event calls for.
	End = "end"
)

// Outcome is how a stage ended.
type Outcome string

// The outcomes. Any but Succeeded ends the run.
const (
	Succeeded  Outcome = "succeeded"
	Failed     Outcome = "failed"
	Superseded Outcome = "superseded"
)

// Event records the outcome of one stage, and is the next stage's work item.
// It is stored in the clear; docs/reference/log.md specifies it.
type Event struct {
	Format int `json:"format"`
	// Previous is the digest of the object's event before this one.
	Previous string `json:"previous,omitempty"`
	// Anchor, in a run's first event, says that the previous run was quiet: it repeated the run before it,
	// and changed nothing. Anchor is the digest of the last event before that series of quiet runs, so the
	// chain still verifies once they are dropped.
	Anchor string  `json:"anchor,omitempty"`
	Object bus.Key `json:"object"`
	// Run is derived from the run's first event, which is stored without it.
	Run string `json:"run,omitempty"`
	// Route is the run's stages, fixed when it starts.
	Route   []string `json:"route"`
	Stage   string   `json:"stage"`
	Next    string   `json:"next"`
	Outcome Outcome  `json:"outcome"`

	Time    time.Time     `json:"time"`
	Took    time.Duration `json:"took,omitempty"`
	Attempt int           `json:"attempt,omitempty"`
	Writer  Writer        `json:"writer"`

	Revision string `json:"revision,omitempty"`
	// Reason is one word for programs: what started the run, or why it failed.
	Reason string `json:"reason,omitempty"`
	// Message is the stage's summary, or its error.
	Message string `json:"message,omitempty"`
	// Reuses, in a run's first event, is the id of the run whose render this run reuses, with all its
	// inputs and traces.
	Reuses string `json:"reuses,omitempty"`
	// Target, in a run's first event, is the namespace/name of what spec.kubeConfig refers to. A Fleet's member has none.
	Target string `json:"target,omitempty"`
	// Requests are what people have asked for, and this event acts on.
	Requests []Request `json:"requests,omitempty"`
	// Gap, in a run's first event, says that the log has lost the runs before it.
	Gap *Gap `json:"gap,omitempty"`

	// Payloads has the digests of all the run's payloads so far, by name.
	Payloads map[string]string `json:"payloads,omitempty"`
}

// Request has the fields of api.Request, which describes them.
type Request struct {
	Action  string   `json:"action"`
	Subject string   `json:"subject,omitempty"`
	Policy  string   `json:"policy,omitempty"`
	Objects []string `json:"objects,omitempty"`
	User    string   `json:"user,omitempty"`
	Vouched bool     `json:"vouched,omitempty"`
	Commit  string   `json:"commit,omitempty"`
	Manager string   `json:"manager,omitempty"`
	Reason  string   `json:"reason,omitempty"`
	Time    string   `json:"time,omitempty"`
}

// Gap is the last run that an object's status knew of, and the digest of that run's last event. The log had neither.
type Gap struct {
	Run  string `json:"run"`
	Head string `json:"head"`
}

// Writer is the process that wrote an event.
type Writer struct {
	Host      string `json:"host,omitempty"`
	Sluice    string `json:"sluice,omitempty"`
	Kustomize string `json:"kustomize,omitempty"`
}

// Ended reports whether e is the last event of its run.
func (e Event) Ended() bool { return e.Next == End }

// After returns the stage that follows stage on the route, or [End].
func (e Event) After(stage string) string {
	if next := slices.Index(e.Route, stage) + 1; next < len(e.Route) {
		return e.Route[next]
	}
	return End
}

// Passed reports whether stage had succeeded by the time of e.
func (e Event) Passed(stage string) bool {
	position := slices.Index(e.Route, stage)
	if position < 0 {
		return false
	}
	reached := slices.Index(e.Route, e.Stage)
	if position == reached {
		return e.Outcome == Succeeded
	}
	return position < reached
}

// Entry is an event in the log.
type Entry struct {
	Event
	Sequence uint64 `json:"sequence"`
	// Digest is the SHA-256 of the event's stored bytes.
	Digest string `json:"digest"`
	// Stored is those bytes.
	Stored []byte `json:"-"`
}

// Decode reads a stored event.
func Decode(message bus.Message) (Entry, error) {
	entry := Entry{Sequence: message.Sequence, Digest: digestOf(message.Data), Stored: message.Data}
	err := json.Unmarshal(message.Data, &entry.Event)
	if entry.Format > Format {
		return Entry{}, fmt.Errorf("event %d has format %d, and this sluice reads up to %d: upgrade it", message.Sequence, entry.Format, Format)
	}
	if err != nil {
		return Entry{}, fmt.Errorf("event %d is damaged: %w", message.Sequence, err)
	}
	if entry.Stage == Start {
		// The sequence locates the run, and the digest distinguishes it from a run of another log.
		entry.Run = fmt.Sprintf("%d-%.8s", message.Sequence, strings.TrimPrefix(entry.Digest, "sha256:"))
	}
	return entry, nil
}

func digestOf(stored []byte) string {
	sum := sha256.Sum256(stored)
	return "sha256:" + hex.EncodeToString(sum[:])
}
