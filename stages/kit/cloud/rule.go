package cloud

import (
	"cmp"
	"errors"
	"fmt"
)

// ErrGateOff is for an object that names a ServiceAccount while Flux's gate for that is off.
var ErrGateOff = errors.New("a ServiceAccount's cloud identity needs --feature-gates=ObjectLevelWorkloadIdentity=true")

// Rule says as whom an object logs in to a cloud, for one purpose: sources, decryption or remote clusters.
type Rule struct {
	// Accounts allows the identities of ServiceAccounts. It is Flux's gate ObjectLevelWorkloadIdentity.
	Accounts bool
	// DefaultAccount is the ServiceAccount, in the object's namespace, of an object that names none.
	DefaultAccount string
	// OwnIdentity allows the process's own identity for an object that has no ServiceAccount.
	OwnIdentity bool
	// OwnIdentityFlag is the flag that sets OwnIdentity, for errors.
	OwnIdentityFlag string
}

// Account returns the ServiceAccount for an object that names the given one. It returns "" for the process's own identity.
func (r Rule) Account(named string) (string, error) {
	switch account := cmp.Or(named, r.DefaultAccount); {
	case account != "" && !r.Accounts:
		return "", ErrGateOff
	case account == "" && !r.OwnIdentity:
		return "", fmt.Errorf("it needs a serviceAccountName, since Sluice's own identity is not lent without %s", r.OwnIdentityFlag)
	default:
		return account, nil
	}
}
