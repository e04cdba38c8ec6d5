package bundle

import (
	"archive/zip"
	"bytes"
	"cmp"
	"compress/gzip"
	"crypto/ed25519"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"filippo.io/age"

	"github.com/sluice-gitops/sluice/store"
)

// Writer writes a bundle. The output is incomplete until [Writer.Sign] has returned.
type Writer struct {
	archive    *zip.Writer
	recipients []*age.X25519Recipient
	manifest   Manifest
	// eventBytes and totalBytes count unpacked bytes.
	eventBytes, totalBytes uint64
}

// NewWriter starts a bundle of runs. Each recipient can open its sealed payloads.
func NewWriter(out io.Writer, runs []Run, recipients []*age.X25519Recipient) *Writer {
	w := &Writer{archive: zip.NewWriter(out), recipients: recipients}
	w.manifest = Manifest{Format: Format, Created: time.Now().UTC(), Runs: runs, Payloads: []Payload{}}
	for _, recipient := range recipients {
		w.manifest.Recipients = append(w.manifest.Recipients, recipient.String())
	}
	return w
}

// AddChain adds a segment of one object's events, as they are stored.
func (w *Writer) AddChain(entries []store.Entry) error {
	chain := Chain{Object: entries[0].Object}
	for _, entry := range entries {
		event := Event{Sequence: entry.Sequence, Digest: digestOf(entry.Stored)}
		w.eventBytes += uint64(len(entry.Stored))
		if w.eventBytes > maxEvents {
			return overLimit("the sum of the events", maxEvents)
		}
		if err := w.add(event.entry(), entry.Stored, maxEvent); err != nil {
			return err
		}
		chain.Events = append(chain.Events, event)
	}
	w.manifest.Chains = append(w.manifest.Chains, chain)
	return nil
}

// AddPayload adds the value that events name by digest. Add each payload only once.
func (w *Writer) AddPayload(digest string, value []byte, sealed bool) (err error) {
	if len(value) > maxPayload {
		return overLimit("payload "+digest, maxPayload)
	}
	if sealed {
		value, err = w.seal(value)
		if err != nil {
			return fmt.Errorf("sealing payload %s: %w", digest, err)
		}
	}
	payload := Payload{Digest: digest, Stored: digestOf(value), Sealed: sealed}
	w.manifest.Payloads = append(w.manifest.Payloads, payload)
	return w.add(payload.entry(), value, maxPayload)
}

func (w *Writer) seal(value []byte) ([]byte, error) {
	var recipients []age.Recipient
	for _, recipient := range w.recipients {
		recipients = append(recipients, recipient)
	}
	var sealed bytes.Buffer
	encrypting, err := age.Encrypt(&sealed, recipients...)
	if err != nil {
		return nil, err
	}
	compressing := gzip.NewWriter(encrypting)
	_, err = compressing.Write(value)
	err = errors.Join(err, compressing.Close(), encrypting.Close())
	return sealed.Bytes(), err
}

// Sign ends the bundle with its manifest and signature.
func (w *Writer) Sign(key ed25519.PrivateKey) (Manifest, error) {
	w.manifest.Signer = key.Public().(ed25519.PublicKey)
	encoded, err := json.MarshalIndent(w.manifest, "", " ")
	if err != nil {
		return Manifest{}, err
	}
	return w.manifest, cmp.Or(
		w.add(manifestName, encoded, maxManifest),
		w.add(signatureName, ed25519.Sign(key, encoded), ed25519.SignatureSize),
		w.archive.Close(),
	)
}

func (w *Writer) add(name string, content []byte, limit uint64) error {
	if uint64(len(content)) > limit {
		return overLimit(name, limit)
	}
	w.totalBytes += uint64(len(content))
	if w.totalBytes > maxTotal {
		return overLimit("the sum of the entries", maxTotal)
	}
	entry, err := w.archive.CreateHeader(&zip.FileHeader{Name: name, Method: zip.Deflate, Modified: w.manifest.Created})
	if err == nil {
		_, err = entry.Write(content)
	}
	return err
}
