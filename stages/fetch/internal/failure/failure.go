// Package failure makes the errors of a fetch that a retry cannot fix, each with a reason for the source's Ready
// condition. Start at [Newf] and [Classify].
package failure

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"strings"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"

	"github.com/sluice-gitops/sluice/stages"
)

// UnsupportedReason is for a source that Flux can fetch and Sluice cannot. Flux has no such reason.
const UnsupportedReason = "Unsupported"

// Reasons of Flux's for which its API has no constant.
const (
	EmptyRepositoryReason  = "EmptyGitRepository"
	CopyReason             = "CopyFailure"
	VerificationModeReason = "InvalidVerificationMode"
	UnsignedTagReason      = "InvalidGitObject"
	TagSignatureReason     = "InvalidTagSignature"
	CommitSignatureReason  = "InvalidCommitSignature"
)

// Newf returns a [stages.Failure] with a formatted message.
func Newf(reason, format string, args ...any) error {
	return stages.Fail(reason, fmt.Errorf(format, args...))
}

// WithReason replaces the reason of a [stages.Failure]. It keeps the reasons Offline and Unsupported, which need a
// different fix from the user, and returns other errors unchanged.
func WithReason(reason string, err error) error {
	failure, ok := errors.AsType[*stages.Failure](err)
	if !ok || failure.Reason == stages.OfflineReason || failure.Reason == UnsupportedReason {
		return err
	}
	return stages.Fail(reason, err)
}

// Setting is an unsupported field of a spec. Ignoring it would give a different tree, or skip a check.
type Setting struct {
	Name  string
	IsSet bool
}

// Unsupported returns a failure that names the settings that are set, or nil if none is.
func Unsupported(settings ...Setting) error {
	var names []string
	for _, s := range settings {
		if s.IsSet {
			names = append(names, s.Name)
		}
	}
	if len(names) == 0 {
		return nil
	}
	return Newf(UnsupportedReason, "Sluice does not support %s", strings.Join(names, ", "))
}

// Classify adds the server's address to err, and makes err permanent if a retry cannot help. status is that of the
// server's HTTP response, or 0 if there was none.
func Classify(address, reason string, status int, err error) error {
	if err == nil {
		return nil
	}
	err = fmt.Errorf("fetching %s: %w", address, err)
	_, marked := errors.AsType[*stages.Failure](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case marked:
	case status == http.StatusUnauthorized, status == http.StatusForbidden:
		return stages.Fail(sourcev1.AuthenticationFailedReason, err)
	case status == http.StatusBadRequest, status == http.StatusNotFound, untrusted:
		return stages.Fail(reason, err)
	case status == http.StatusTooManyRequests: // the source's own back-off is slower than a worker's
		return stages.Fail(reason, err)
	}
	return err
}
