package decision

import (
	"fmt"

	"github.com/fluxcd/pkg/apis/meta"
)

// AccessDeniedReason is Flux's reason for a reference that --no-cross-namespace-refs forbids.
const AccessDeniedReason = "AccessDenied"

// NotReadyError is something in the cluster that keeps a run from starting or applying.
type NotReadyError struct {
	// Reason is the reason of the Ready condition.
	Reason  string
	Message string
	// Stalled says that only a change of the spec can mend it.
	Stalled bool
	// FromDependency says that a dependency may bring what is missing. One that is not ready is then reported instead.
	FromDependency bool
}

// NotReady returns an error for what may mend itself.
func NotReady(reason, format string, args ...any) *NotReadyError {
	return &NotReadyError{Reason: reason, Message: fmt.Sprintf(format, args...)}
}

func (e *NotReadyError) Error() string { return e.Message }

// InProgress reports whether what is missing is on its way, so that nothing has failed.
func (e *NotReadyError) InProgress() bool { return e.Reason == meta.ProgressingReason }
