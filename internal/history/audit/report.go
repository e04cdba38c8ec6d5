// Package audit checks that the chains and payloads of a store or a bundle are unaltered, and exports
// chosen runs. Start at [Store.Verify], [VerifyBundle] or [Store.Export]. chain.go checks the links between events.
package audit

import (
	"fmt"
	"slices"
	"time"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/store"
)

// Kind is what is wrong with an event or a payload.
type Kind string

// The kinds of problem.
const (
	Altered   Kind = "altered"
	Missing   Kind = "missing"
	Reordered Kind = "reordered"
	// AlteredOrMissing is a break between two runs or at a chain's end, where the two causes look the same.
	AlteredOrMissing Kind = "altered-or-missing"
	// Gap is runs that an object's status knew of and the log lacked, as serve has recorded.
	Gap Kind = "gap"
	// Added is an entry of a bundle that nobody signed.
	Added Kind = "added"
)

// Problem is one fault of the record.
type Problem struct {
	Kind   Kind    `json:"kind"`
	Object bus.Key `json:"object,omitzero"`
	Run    string  `json:"run,omitempty"`
	// Event is the sequence of the event at fault, or of the first event after a gap.
	Event   uint64 `json:"event,omitempty"`
	Payload string `json:"payload,omitempty"`
	Message string `json:"message"`
	// Time is when a gap was recorded.
	Time time.Time `json:"time,omitzero"`
}

func problemAt(kind Kind, entry store.Entry, format string, args ...any) Problem {
	return Problem{Kind: kind, Object: entry.Object, Run: entry.Run, Event: entry.Sequence, Message: fmt.Sprintf(format, args...)}
}

// Report is the outcome of a verification. Its JSON is a contract with scripts.
type Report struct {
	Chains []Chain `json:"chains"`
	// Payloads is how many payloads were checked.
	Payloads int       `json:"payloads"`
	Problems []Problem `json:"problems"`
}

// Chain is what was checked of one object's events.
type Chain struct {
	Object bus.Key `json:"object"`
	Runs   int     `json:"runs"`
	Events int     `json:"events"`
	// Head is the digest of the newest event.
	Head string `json:"head,omitempty"`
	// LastingHead is the end of the newest run that cannot be quiet. It stays until that run is too old.
	LastingHead string `json:"lastingHead,omitempty"`
	// Vouched is how many of the events lead to a head that was given.
	Vouched int `json:"vouched"`
	// Loose is how many events are of quiet runs that no later event links to.
	Loose int `json:"loose,omitempty"`
}

// Heads are digests of events, known from outside the record.
type Heads struct {
	// Of has the heads whose object is known, as from a cluster.
	Of map[bus.Key]string
	// Any has the heads that may be of any object.
	Any []string
}

func (h Heads) contains(object bus.Key, digest string) bool {
	if digest == "" {
		return false
	}
	return h.Of[object] == digest || slices.Contains(h.Any, digest)
}

func (r *Report) add(checked *walk) {
	r.Chains = append(r.Chains, checked.Chain)
	r.Problems = append(r.Problems, checked.problems...)
	r.Problems = append(r.Problems, gapsIn(checked.intact)...)
}

// gapsIn returns the gaps that an object's events have recorded. Until a run finishes, each new one records the same gap again.
func gapsIn(events []store.Entry) (gaps []Problem) {
	var last store.Gap
	for i, entry := range events {
		if entry.Gap == nil || *entry.Gap == last {
			continue
		}
		last = *entry.Gap
		period := "before " + entry.Time.Format(time.RFC3339)
		if i > 0 {
			period = "between " + events[i-1].Time.Format(time.RFC3339) + " and " + entry.Time.Format(time.RFC3339)
		}
		gap := problemAt(Gap, entry, "runs %s are lost, the last of them %s: the store was restored from an older backup, or replaced", period, last.Run)
		gap.Time = entry.Time
		gaps = append(gaps, gap)
	}
	return gaps
}

// requireHeads adds a problem for each of heads that no chain has.
func (r *Report) requireHeads(heads []string, foundHeads map[string]bool) {
	for _, head := range heads {
		if !foundHeads[head] {
			r.Problems = append(r.Problems, Problem{
				Kind: AlteredOrMissing,
				Message: "no event has the digest " + head + ": a chain's end was cut off or altered, or that event is not among those kept. " +
					"Retention drops old runs, and quiet ones soon: a status.chainHead is often of a quiet run, and a status.lastingHead never",
			})
		}
	}
}
