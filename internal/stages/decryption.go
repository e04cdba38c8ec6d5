package stages

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"sync"
)

// Keys is the stage that unwraps SOPS data keys. It follows fetch in a run that decrypts.
const Keys Name = "keys"

// RenderingWithKeys is [Rendering] for a run that decrypts.
func RenderingWithKeys() []Name { return slices.Insert(Rendering(), 1, Keys) }

// DecryptionSlot is the output of keys. Without it, a run decrypts nothing.
const DecryptionSlot Slot[Decryption] = "decryption"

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

// Distinctive reports whether a decrypted value is long enough to be recognized
// within other text. Masking every "1" and "true" would garble it.
func Distinctive(value string) bool { return len(value) >= 6 }

// ReadSecrets returns all of a run's secrets, for [Variables.Redact]: its variables,
// what it decrypts, what a parent put in its spec, what its chart is given, and
// what it has rendered. The context must outlast their use.
func ReadSecrets(ctx context.Context, payloads *Payloads) (Variables, error) {
	variables, err := VariablesSlot.Get(ctx, payloads)
	if err != nil && !errors.Is(err, ErrEmptySlot) {
		return Variables{}, err
	}
	decryption, err := DecryptionSlot.Get(ctx, payloads)
	if err != nil && !errors.Is(err, ErrEmptySlot) {
		return Variables{}, err
	}
	origins, err := OriginsSlot.Get(ctx, payloads)
	if err != nil && !errors.Is(err, ErrEmptySlot) {
		return Variables{}, err
	}
	ofChart, err := readChartSecrets(ctx, payloads)
	if err != nil {
		return Variables{}, err
	}
	variables.rendered = sync.OnceValues(func() ([]string, error) { return renderedSecrets(ctx, payloads, variables, origins) })
	return variables.WithDecrypted(slices.Concat(decryption.Values, origins[""].Secrets, ofChart)), nil
}

// WithDecrypted returns a copy of v that also redacts values: short ones where an error quotes them.
func (v Variables) WithDecrypted(values []string) Variables {
	all := Variables{Values: map[string]Variable{}, rendered: v.rendered}
	maps.Copy(all.Values, v.Values)
	for _, value := range values {
		forms := []string{value}
		if !Distinctive(value) {
			forms = []string{strconv.Quote(value), "'" + value + "'", "`" + value + "`", "value: " + value, "Value:" + value}
		}
		for _, form := range forms {
			all.Values["decrypted "+form] = Variable{Value: form, Secret: true}
		}
	}
	return all
}
