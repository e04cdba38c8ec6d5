// Package bundle reads and writes chosen runs as one signed file. Start at [Open] or [NewWriter].
// docs/reference/bundle.md specifies the format.
package bundle

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"time"

	"github.com/sluice-gitops/sluice/bus"
)

// Format is the version of the bundles that this build writes. Adding a field
// to the manifest does not change it.
const Format = 1

const (
	manifestName  = "manifest.json"
	signatureName = "manifest.sig"
)

// The limits, in unpacked bytes. They apply to writers and readers.
const (
	maxManifest = 64 << 20
	maxEvent    = 1 << 20
	maxPayload  = 256 << 20
	// maxEvents bounds the total size of the events, since a reader holds them all in memory.
	maxEvents = 512 << 20
	maxTotal  = 16 << 30
)

// Manifest is what a bundle's signature covers.
type Manifest struct {
	Format  int       `json:"format"`
	Created time.Time `json:"created"`
	// Signer is the Ed25519 public key.
	Signer []byte `json:"signer"`
	// Recipients are the age public keys that can open the sealed payloads.
	Recipients []string  `json:"recipients,omitempty"`
	Runs       []Run     `json:"runs"`
	Chains     []Chain   `json:"chains"`
	Payloads   []Payload `json:"payloads"`
}

// Run is a run whose payloads are in the bundle.
type Run struct {
	ID     string  `json:"id"`
	Object bus.Key `json:"object"`
	// Sealed says why the run needs the bundle's key. It is empty for a run that needs no key.
	Sealed string `json:"sealed,omitempty"`
	// Withheld names the run's payloads that were left out.
	Withheld []string `json:"withheld,omitempty"`
}

// Chain is a segment of one object's events, oldest first.
type Chain struct {
	Object bus.Key `json:"object"`
	Events []Event `json:"events"`
}

// Event is an event's place in the log, and the digest of its stored bytes.
type Event struct {
	Sequence uint64 `json:"sequence"`
	Digest   string `json:"digest"`
}

func (e Event) entry() string { return fmt.Sprintf("events/%d.json", e.Sequence) }

// Payload ties the keyed digest that events use to a plain digest that anyone can check.
type Payload struct {
	Digest string `json:"digest"`
	// Stored is the digest of the bundle's entry. A sealed payload's entry is
	// ciphertext, so its digest cannot be used to test guesses about the content.
	Stored string `json:"stored"`
	Sealed bool   `json:"sealed,omitempty"`
}

func (p Payload) entry() string {
	name := "payloads/" + strings.TrimPrefix(p.Stored, "sha256:")
	if p.Sealed {
		name += ".gz.age"
	}
	return name
}

func digestOf(content []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(content)) }

func overLimit(what string, limit uint64) error {
	return fmt.Errorf("%s is over a bundle's limit of %d MiB", what, limit>>20)
}
