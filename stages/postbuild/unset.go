package postbuild

import (
	"errors"
	"strconv"
	"strings"

	"github.com/sluice-gitops/sluice/stages/kit/redact"
)

// unsetError is the failure to substitute a variable that has no value.
type unsetError struct {
	error
	name string
	// document is the object or the patch that uses the variable.
	document string
}

// maskedMessage returns the text of a failure without secrets. A password can hold what
// looks like a variable, so the name of an unset variable is masked if it stands in a secret.
func maskedMessage(failure error, secrets redact.Redactor) string {
	message := failure.Error()
	if unset, isUnset := errors.AsType[*unsetError](failure); isUnset {
		outsideSecrets := strings.Count(secrets.Redact(unset.document), unset.name)
		if outsideSecrets < strings.Count(unset.document, unset.name) {
			message = strings.ReplaceAll(message, strconv.Quote(unset.name), strconv.Quote(redact.Mask))
		}
	}
	return secrets.Redact(message)
}
