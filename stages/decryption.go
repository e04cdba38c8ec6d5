package stages

import (
	"context"
	"errors"
)

// Decryption lets the later stages, and a replay, decrypt with no key service.
type Decryption struct {
	Keys DataKeys `json:"keys,omitempty"`
	// Values are the texts that the keys reveal, for masking.
	Values []string `json:"values,omitempty"`
}

// DataKeys are the keys of single SOPS documents, by a digest of their wrapped forms.
type DataKeys map[string][]byte

// ErrNoDataKey means that a document's key is not among a run's [DataKeys].
var ErrNoDataKey = errors.New("the run has not recorded its data key")

// Format is one of SOPS' file formats.
type Format string

// The formats.
const (
	FormatYAML   Format = "yaml"
	FormatJSON   Format = "json"
	FormatDotenv Format = "dotenv"
	FormatINI    Format = "ini"
	FormatBinary Format = "binary"
)

// Encrypted is a SOPS document, and the format that its plain text is wanted in.
type Encrypted struct {
	Content  []byte
	From, To Format
}

// Decrypter decrypts a document. The stages are handed one, since the sops
// library brings every cloud's SDK into whatever imports it.
type Decrypter func(Encrypted, DataKeys) ([]byte, error)

// Opener is a [Decrypter] that has its keys.
type Opener func(Encrypted) ([]byte, error)

// For returns the opener of a run, or nil if the run does not decrypt.
func (d Decrypter) For(ctx context.Context, payloads *Payloads) (Opener, error) {
	if DecryptionSlot.Digest(payloads) == "" {
		return nil, nil
	}
	if d == nil {
		return nil, errors.New("this worker cannot decrypt")
	}
	decryption, err := DecryptionSlot.Get(ctx, payloads)
	return func(document Encrypted) ([]byte, error) { return d(document, decryption.Keys) }, err
}
