package replay

import (
	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/store"
)

// Verdict is how a replay ended.
type Verdict string

// The verdicts.
const (
	// Same means that the render gave the recorded objects, or the recorded failure.
	Same Verdict = "same"
	// Differs means that it gave other objects, or ended in another way.
	Differs Verdict = "differs"
	// Nothing means that the run rendered nothing.
	Nothing Verdict = "nothing"
	// Unreadable means that an event or payload which the replay needs is missing, damaged or sealed.
	Unreadable Verdict = "unreadable"
)

// Result is the replay of one run. Its JSON is a contract with scripts.
type Result struct {
	Run      string  `json:"run"`
	Object   bus.Key `json:"object"`
	Revision string  `json:"revision,omitempty"`
	// Reuses is the run whose render this run reuses.
	Reuses string `json:"reuses,omitempty"`
	Outcome
	// Recorded are the other stages of the run, whose output is taken as it is.
	Recorded []string `json:"recorded,omitempty"`
	// Then are the versions that recorded the last of Stages.
	Then Versions `json:"then"`
	Now  Versions `json:"now"`
}

// Outcome is the part of a [Result] that runs with an equal record share.
type Outcome struct {
	Verdict Verdict `json:"verdict"`
	// Why explains the verdicts Nothing and Unreadable.
	Why string `json:"why,omitempty"`
	// Stages are the stages that ran again, up to the stage of Difference.
	Stages     []Stage     `json:"stages,omitempty"`
	Difference *Difference `json:"difference,omitempty"`
	// Volatile names the functions of a chart that use randomness or the clock, and
	// Lookups counts its queries to the cluster. Their results are taken from the record.
	Volatile []string `json:"volatile,omitempty"`
	Lookups  int      `json:"lookups,omitempty"`
}

// Stage is one stage that ran again.
type Stage struct {
	Name string `json:"name"`
	// Payloads are the recorded digests of what the stage wrote, by name.
	Payloads map[string]string `json:"payloads"`
	// Changed names the payloads that the stage now writes with other bytes, or writes only then or
	// only now. A later release may record more, so they do not decide the verdict.
	Changed []string `json:"changed,omitempty"`
	// Error is the recorded failure.
	Error string `json:"error,omitempty"`
}

// Versions are the versions of the code that renders.
type Versions struct {
	Sluice    string `json:"sluice"`
	Kustomize string `json:"kustomize"`
}

func versionsOf(writer store.Writer) Versions {
	return Versions{Sluice: writer.Sluice, Kustomize: writer.Kustomize}
}

// Difference is the first place where a replay differs from the record.
type Difference struct {
	Stage string `json:"stage"`
	// Payload is the first of the stage's payloads that differs. It is empty if only the error does.
	Payload string `json:"payload,omitempty"`
	// Change is the first field of an object that differs, from then to now, with secrets masked.
	Change *provenance.Change `json:"change,omitempty"`
	// Within is where Payload differs if the objects are equal, as a JSON pointer.
	Within string `json:"within,omitempty"`
	// Errors is set if the stage failed then or now, and not in the same way.
	Errors *Errors `json:"errors,omitempty"`
}

// Errors are a stage's failures, then and now. An empty string means that the stage succeeded.
type Errors struct {
	Then string `json:"then"`
	Now  string `json:"now"`
}
