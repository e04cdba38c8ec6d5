package fetch

import (
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"strings"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/redact"
	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
)

// reasonUnsupported is Sluice's own: Flux has no source that it cannot fetch.
const reasonUnsupported = "Unsupported"

// Reasons of Flux's for which its API has no constant.
const (
	reasonEmpty            = "EmptyGitRepository"
	reasonCopyFailure      = "CopyFailure"
	reasonVerificationMode = "InvalidVerificationMode"
	reasonUnsignedTag      = "InvalidGitObject"
	reasonTagSignature     = "InvalidTagSignature"
	reasonCommitSignature  = "InvalidCommitSignature"
)

func failf(reason, format string, args ...any) error {
	return stages.Fail(reason, fmt.Errorf(format, args...))
}

// permanent gives a [stages.Failure] the reason of the step that it ends. One
// that asks for something else of the user keeps its own, and other errors stay as they are.
func permanent(reason string, err error) error {
	failure, ok := errors.AsType[*stages.Failure](err)
	if !ok || failure.Reason == stages.OfflineReason || failure.Reason == reasonUnsupported {
		return err
	}
	return stages.Fail(reason, err)
}

// setting is a field of a spec that would give another tree, or skip a check, if it were ignored.
type setting struct {
	name string
	set  bool
}

// refuse names the settings that are set.
func refuse(settings ...setting) error {
	var names []string
	for _, s := range settings {
		if s.set {
			names = append(names, s.name)
		}
	}
	if len(names) == 0 {
		return nil
	}
	return failf(reasonUnsupported, "Sluice does not support %s", strings.Join(names, ", "))
}

// blame names the server in err, and marks it as permanent if trying again will
// not mend it. The status is that of the server's HTTP response, if there was one.
func blame(address, reason string, status int, err error) error {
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

// hideLogin keeps a login out of errors, also in the form that a header gives it.
func (f *fetcher) hideLogin(username, password string) {
	if username == "" && password == "" {
		return
	}
	f.hidden = append(f.hidden, base64.StdEncoding.EncodeToString([]byte(username+":"+password)), password)
	if password == "" {
		f.hidden = append(f.hidden, username) // on its own, it is a token
	}
}

// mask keeps only the reason of err, and its text without credentials: a server may echo a request.
func (f *fetcher) mask(err error) error {
	text := strings.TrimSpace(err.Error())
	for _, secret := range f.hidden {
		if secret != "" {
			text = strings.ReplaceAll(text, secret, redact.Mask)
		}
	}
	if failure, ok := errors.AsType[*stages.Failure](err); ok {
		return stages.Fail(failure.Reason, errors.New(text))
	}
	return errors.New(text)
}

// refusedSignature returns the details of a fetch that failed, which are empty unless spec.verify failed it.
func refusedSignature(source sourcespec.Source, err error) (details sourcespec.SourceDetails) {
	failure, ok := errors.AsType[*stages.Failure](err)
	if !ok {
		return details
	}
	switch failure.Reason {
	case sourcev1.VerificationError, sourcespec.ChartVerificationReason, reasonVerificationMode, reasonUnsignedTag, reasonTagSignature, reasonCommitSignature:
		details.Verification.Message = err.Error()
		if source.Git != nil {
			details.Verification.Mode = source.Git.Spec.Verification.GetMode()
		}
	}
	return details
}
