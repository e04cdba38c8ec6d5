package apply

import (
	"errors"
	"fmt"
	"io"
	"net"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
	"github.com/sluice-gitops/sluice/stages/kit/redact"
	"github.com/sluice-gitops/sluice/stages/kit/target"
)

// recordFailure records which object the server refused. It returns err with secrets masked, and as a
// [stages.Failure] unless err is transient.
func (s *synchronization) recordFailure(reason string, err error) error {
	if errors.Is(err, stages.ErrSuperseded) {
		return fmt.Errorf("%w: another run was admitted while this one wrote", stages.ErrSuperseded)
	}
	var data []string
	text := err.Error()
	if refused, ok := errors.AsType[*objectError](err); ok {
		if refusal, ok := errors.AsType[*apierrors.StatusError](refused); ok {
			s.applied.Refused = &stages.Refusal{Object: refused.object, Fields: kubeobj.RefusedFields(refusal)}
		}
		if strings.HasPrefix(refused.object, "Secret/") {
			text = redact.WithoutDenial(text)
		}
		// Mask short values only for the refused Secret: masking every "admin" and "true" would garble other errors.
		for _, object := range s.objects {
			if kubeobj.NameOf(object) == refused.object {
				data = append(data, redact.SecretData(object.Object)...)
			}
		}
	}
	masked := errors.New(s.redactor.With(data).Redact(text))
	if isTransient(err) {
		return masked
	}
	return stages.Fail(reason, masked)
}

// isTransient reports whether a retry may succeed. That includes an unknown kind, since discovery lags behind a
// CRD that has just been established.
func isTransient(err error) bool {
	_, unreachable := errors.AsType[*net.OpError](err)
	cutOff := utilnet.IsProbableEOF(err) || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || utilnet.IsHTTP2ConnectionLost(err)
	webhookDown := apierrors.ReasonForError(err) == metav1.StatusReasonInternalError // a field of the wrong type is a 500 with no reason
	silent := errors.Is(err, target.ErrNoAnswer)
	return unreachable || cutOff || silent || webhookDown || apimeta.IsNoMatchError(err) || apierrors.IsConflict(err) || apierrors.IsTooManyRequests(err) ||
		apierrors.IsServiceUnavailable(err) || apierrors.IsServerTimeout(err) || apierrors.IsTimeout(err)
}
