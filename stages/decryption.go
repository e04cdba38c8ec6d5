package stages

import (
	"context"
	"errors"
)

// Decryption lets the later stages, and a replay, decrypt without a key service.
type Decryption struct {
	Keys DataKeys `json:"keys,omitempty"`
	// Values are the decrypted values, for masking.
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

// Encrypted is a SOPS document, with its format and the format to decrypt it to.
type Encrypted struct {
	Content  []byte
	From, To Format
}

// Decrypter decrypts a document. It is injected into the stages, since the SOPS library brings every
// cloud's SDK into each package that imports it.
type Decrypter func(Encrypted, DataKeys) ([]byte, error)

// Opener is a [Decrypter] that has its keys.
type Opener func(Encrypted) ([]byte, error)

// For returns the opener of a run, or nil if the run does not decrypt.
func (d Decrypter) For(ctx context.Context, payloads *Payloads) (Opener, error) {
	if !DecryptionSlot.IsSet(payloads) {
		return nil, nil
	}
	if d == nil {
		return nil, errors.New("this worker cannot decrypt")
	}
	decryption, err := DecryptionSlot.Get(ctx, payloads)
	return func(document Encrypted) ([]byte, error) { return d(document, decryption.Keys) }, err
}

// NoLoginPrefix is in the error for a key service that the keyring has no credentials for.
const NoLoginPrefix = "there is no sops."
