// Package stages is the contract between the engine and the stages of a run. Start at [Stage].
//
// A stage reads payloads from its [Job], and adds its own. It knows nothing of NATS, retries or
// sealing, which are the engine's job.
//
// table.go declares the built-in stages, and slots.go declares the payloads. Most other files hold the
// types of those payloads. Each stage is a package below this one.
package stages

import (
	"context"
	"errors"
)

// Stage is one step of a run. A job can be delivered more than once, so Run
// must be idempotent. Its context ends when the run is superseded.
//
// A [Failure] ends the run. Any other error is tried again a few times first.
// Payloads that were put before an error are recorded with it.
type Stage interface {
	Run(ctx context.Context, job *Job) (Result, error)
}

// Func adapts a function to [Stage].
type Func func(ctx context.Context, job *Job) (Result, error)

// Run calls f.
func (f Func) Run(ctx context.Context, job *Job) (Result, error) { return f(ctx, job) }

// Job is a run as one stage sees it.
type Job struct {
	// Run is the run's id.
	Run string
	// Kind, Namespace and Name are those of the object that the run reconciles.
	Kind, Namespace, Name string
	// Revision is the source's revision, once it is known.
	Revision string
	// Payloads holds the run's inputs and the outputs of the earlier stages.
	Payloads *Payloads
}

// Result is a stage's report of its work. It is logged unencrypted.
type Result struct {
	// Summary is one line for people, such as "3 created, 1 pruned".
	Summary string
	// Revision, if set, becomes the run's revision.
	Revision string
}

// Failure is a permanent error: the same inputs would cause it again. Its text is logged unencrypted
// and shown in the status, so it must hold no secret.
type Failure struct {
	// Reason is a reason of Flux's Ready condition, such as BuildFailed.
	Reason string
	Err    error
}

// Fail returns err as a [Failure].
func Fail(reason string, err error) error {
	return &Failure{Reason: reason, Err: err}
}

func (f *Failure) Error() string { return f.Err.Error() }

func (f *Failure) Unwrap() error { return f.Err }

// LimitReason is the [Failure] reason of a render that has passed a limit of memory or time. Only new inputs try it again.
const LimitReason = "RenderLimitExceeded"

// StoreFullReason is the reason of a run that the store had no room for. Such a run is soon tried again.
const StoreFullReason = "StoreFull"

// ErrSuperseded ends a run that a newer run replaces. It is not a failure.
var ErrSuperseded = errors.New("superseded")
