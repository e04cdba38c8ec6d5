package apply

import (
	"errors"
	"fmt"
	"io"
	"net"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
	"github.com/sluice-gitops/sluice/stages/kit/redact"
)

// explain records what the server refused, and returns err fit for the log: with
// no secret, and as a [stages.Failure] unless another try may pass.
func (s *synchronization) explain(reason string, err error) error {
	if errors.Is(err, stages.ErrSuperseded) {
		return fmt.Errorf("%w: another run was admitted while this one wrote", stages.ErrSuperseded)
	}
	var data []string
	if refused, ok := errors.AsType[*objectError](err); ok {
		if refusal, ok := errors.AsType[*apierrors.StatusError](refused); ok {
			s.applied.Refused = &stages.Refusal{Object: refused.object, Fields: kubeobj.RefusedFields(refusal)}
		}
		// Short values only of the refused Secret: masking every "admin" and "true" would garble other errors.
		for _, object := range s.objects {
			if kubeobj.NameOf(object) == refused.object {
				data = append(data, redact.SecretData(object.Object)...)
			}
		}
	}
	masked := errors.New(s.variables.With(data).Redact(err.Error()))
	if mayPass(err) {
		return masked
	}
	return stages.Fail(reason, masked)
}

// mayPass reports whether err is of the moment. An unknown kind can be: discovery
// lags a little behind a CRD that has just been established.
func mayPass(err error) bool {
	_, unreachable := errors.AsType[*net.OpError](err)
	cutOff := utilnet.IsProbableEOF(err) || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || utilnet.IsHTTP2ConnectionLost(err)
	webhookDown := apierrors.ReasonForError(err) == metav1.StatusReasonInternalError // a field of the wrong type is a 500 with no reason
	return unreachable || cutOff || webhookDown || apimeta.IsNoMatchError(err) || apierrors.IsConflict(err) || apierrors.IsTooManyRequests(err) ||
		apierrors.IsServiceUnavailable(err) || apierrors.IsServerTimeout(err) || apierrors.IsTimeout(err)
}
