package sourcespec

import (
	"github.com/fluxcd/pkg/apis/meta"
)

// The kinds of object that hold credentials.
const (
	SecretKind = "Secret"
	// ServiceAccountKind stands for the account's imagePullSecrets.
	ServiceAccountKind = "ServiceAccount"
)

// Credential is an object in the source's namespace that fetch reads.
type Credential struct {
	Kind string
	Name string
	// Remove takes the reference out of the source, for a fetch that must do without.
	// It is nil for the keys of spec.verify, which must never be left out.
	Remove func()
}

// Credentials returns every object that the source names for logging in or verifying.
func (s Source) Credentials() (credentials []Credential) {
	for _, kind := range Kinds() {
		if kind.credentials != nil {
			credentials = append(credentials, kind.credentials(s)...)
		}
	}
	return credentials
}

// secrets returns a credential for each field that is set.
func secrets(fields ...**meta.LocalObjectReference) (credentials []Credential) {
	for _, field := range fields {
		if *field != nil {
			credentials = append(credentials, Credential{Kind: SecretKind, Name: (*field).Name, Remove: func() { *field = nil }})
		}
	}
	return credentials
}

func trustedKeys(reference *meta.LocalObjectReference) []Credential {
	if reference == nil {
		return nil
	}
	return []Credential{{Kind: SecretKind, Name: reference.Name}}
}
