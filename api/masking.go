package api

import (
	"crypto/sha256"
	"encoding/hex"
)

// Masking says which objects hold secrets, for the readers of a status who have no log. It
// refers to an object by a digest of its Kind/namespace/name.
type Masking struct {
	// Names has the masked form of each name that holds a secret.
	// +optional
	Names map[string]string `json:"names,omitempty"`

	// Holders lists the objects of the inventory that have held a secret outside a Secret's data.
	// +optional
	Holders []string `json:"holders,omitempty"`

	// Complete says that a run has applied. Until then, any object may hold what another reconciler wrote.
	// +optional
	Complete bool `json:"complete,omitempty"`
}

// NameDigest stands for a Kind/namespace/name that may hold a secret.
func NameDigest(name string) string {
	sum := sha256.Sum256([]byte(name))
	return hex.EncodeToString(sum[:8])
}

// Show returns a Kind/namespace/name with its secrets masked. m may be nil.
func (m *Masking) Show(name string) string {
	if m == nil || len(m.Names) == 0 {
		return name
	}
	if shown, found := m.Names[NameDigest(name)]; found {
		return shown
	}
	return name
}
