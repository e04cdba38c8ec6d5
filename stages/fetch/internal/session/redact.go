package session

import (
	"encoding/base64"
	"errors"
	"strings"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/redact"
)

// Redact adds values that [Session.RedactError] masks.
func (s *Session) Redact(values ...string) { s.sensitive = append(s.sensitive, values...) }

// RedactLogin has a login masked in errors, also in the encoding of an Authorization header.
func (s *Session) RedactLogin(username, password string) {
	if username == "" && password == "" {
		return
	}
	s.sensitive = append(s.sensitive, base64.StdEncoding.EncodeToString([]byte(username+":"+password)), password)
	if password == "" {
		s.sensitive = append(s.sensitive, username) // a username without a password is a token
	}
}

// RedactError returns an error with err's reason and text, and all credentials masked: a server may echo a request.
func (s *Session) RedactError(err error) error {
	text := strings.TrimSpace(err.Error())
	for _, secret := range s.sensitive {
		if secret != "" {
			text = strings.ReplaceAll(text, secret, redact.Mask)
		}
	}
	if failure, ok := errors.AsType[*stages.Failure](err); ok {
		return stages.Fail(failure.Reason, errors.New(text))
	}
	return errors.New(text)
}
