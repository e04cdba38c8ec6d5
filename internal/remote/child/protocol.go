package child

// A parent and its child call each other with net/rpc, over one socket for each direction.

import (
	"errors"
	"fmt"

	"github.com/sluice-gitops/sluice/stages"
)

// The child's file descriptors.
const (
	jobsDescriptor = iota + 3
	callsDescriptor
	limitDescriptor
)

// limit is what a child can run out of.
type limit string

const (
	memoryLimit limit = "memory"
	timeLimit   limit = "CPU time"
	stackLimit  limit = "stack"
)

// limitError is what a child writes to its last descriptor, as JSON, before it ends itself.
type limitError struct {
	Limit limit `json:"limit"`
	// File is the last that the stage has named to [stages.WorkOn], if any.
	File string `json:"file"`
}

func (e *limitError) Error() string { return "the child has passed its limit of " + string(e.Limit) }

// Request is a job, as the parent sends it.
type Request struct {
	Stage     stages.Name
	Run       string
	Kind      string
	Namespace string
	Name      string
	Revision  string
	Digests   map[string]string
	// Values has the payloads of [Extra.ReadAhead], by digest.
	Values map[string][]byte
	// Input is [Extra.Input].
	Input []byte
	// Memory is the most that the child may use, in bytes.
	Memory int64
}

// Response is the outcome of a job.
type Response struct {
	Result  stages.Result
	Digests map[string]string
	// Unstored has the payloads that the parent must still store, by the placeholders that Digests has for them.
	Unstored map[string][]byte
	// Error is empty if the stage succeeded. Reason is set for a [stages.Failure].
	Error  string
	Reason string
	// Stack is set if the stage panicked.
	Stack string
	// PeakMemory is the most that the child used during the job.
	PeakMemory int64
}

func (r *Response) setError(err error) {
	if err == nil {
		return
	}
	r.Error = err.Error()
	if failure, ok := errors.AsType[*stages.Failure](err); ok {
		r.Reason = failure.Reason
	}
}

// err returns the stage's error. A transient one wraps storeErr, whose type did not survive the way to the child and back.
func (r *Response) err(storeErr error) error {
	switch {
	case r.Reason != "":
		return stages.Fail(r.Reason, errors.New(r.Error))
	case r.Error == "":
		return nil
	case storeErr != nil:
		return fmt.Errorf("%s%.0w", r.Error, storeErr)
	}
	return errors.New(r.Error)
}
