package bundle

import (
	"archive/zip"
	"crypto/ed25519"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"filippo.io/age"
)

// ErrNoEntry means that the file lacks an entry.
var ErrNoEntry = errors.New("the bundle lacks it")

// Options are the keys to read a bundle with.
type Options struct {
	// Signer, if set, is the only key whose signature counts. Without it, a
	// signature shows only that the bundle agrees with itself.
	Signer ed25519.PublicKey
	// Identities open the sealed payloads.
	Identities []age.Identity
}

// Reader is a bundle whose manifest has a valid signature. The other entries
// are checked against the manifest as they are read.
type Reader struct {
	Manifest
	options  Options
	archive  *zip.ReadCloser
	entries  map[string]*zip.File
	payloads map[string]Payload
}

// Open opens the bundle at path.
func Open(path string, options Options) (*Reader, error) {
	archive, err := zip.OpenReader(path)
	if errors.Is(err, zip.ErrFormat) {
		err = errors.New("it is no bundle, or is cut short")
	}
	if err != nil {
		return nil, fmt.Errorf("bundle %s: %w", path, err)
	}
	r := &Reader{options: options, archive: archive, entries: map[string]*zip.File{}, payloads: map[string]Payload{}}
	for _, step := range []func() error{r.listEntries, r.readManifest, r.indexPayloads} {
		if err := step(); err != nil {
			r.Close()
			return nil, fmt.Errorf("bundle %s: %w", path, err)
		}
	}
	return r, nil
}

// Close closes the file.
func (r *Reader) Close() { _ = r.archive.Close() }

// listEntries checks the limits. It can trust the declared sizes, since the zip package reads no further.
func (r *Reader) listEntries() error {
	var total, events uint64
	for _, file := range r.archive.File {
		size := min(file.UncompressedSize64, maxTotal+1)
		if strings.HasPrefix(file.Name, "events/") {
			events += size
		}
		total += size
		switch {
		case total > maxTotal:
			return overLimit("the sum of the entries", maxTotal)
		case events > maxEvents:
			return overLimit("the sum of the events", maxEvents)
		case r.entries[file.Name] != nil:
			return fmt.Errorf("it has two entries named %q", file.Name)
		case !strings.HasSuffix(file.Name, "/"): // zip adds folders when someone packs it again
			r.entries[file.Name] = file
		}
	}
	return nil
}

func (r *Reader) readManifest() error {
	encoded, err := r.read(manifestName, maxManifest)
	if err != nil {
		return err
	}
	err = json.Unmarshal(encoded, &r.Manifest)
	switch {
	case r.Format > Format:
		return fmt.Errorf("it has format %d, and this sluice reads up to %d: upgrade it", r.Format, Format)
	case err != nil:
		return fmt.Errorf("%s is damaged: %w", manifestName, err)
	case r.Format < 1 || len(r.Signer) != ed25519.PublicKeySize:
		return fmt.Errorf("%s lacks a format or a signer", manifestName)
	case r.options.Signer != nil && !r.options.Signer.Equal(ed25519.PublicKey(r.Signer)):
		return fmt.Errorf("it names the signer %s, and you expect %s", Fingerprint(r.Signer), Fingerprint(r.options.Signer))
	}
	signature, err := r.read(signatureName, maxEvent)
	if err == nil && !ed25519.Verify(r.Signer, encoded, signature) {
		err = fmt.Errorf("the signature does not match: %s or %s was altered", manifestName, signatureName)
	}
	return err
}

// indexPayloads also refuses a manifest that lists an entry twice, since a small file could then cause
// any amount of reading.
func (r *Reader) indexPayloads() error {
	listed := map[string]bool{}
	for _, name := range r.listedNames() {
		if listed[name] {
			return fmt.Errorf("%s lists %q twice", manifestName, name)
		}
		listed[name] = true
	}
	for _, payload := range r.Payloads {
		r.payloads[payload.Digest] = payload
	}
	return nil
}

func (r *Reader) listedNames() []string {
	names := []string{manifestName, signatureName}
	for _, chain := range r.Chains {
		for _, event := range chain.Events {
			names = append(names, event.entry())
		}
	}
	for _, payload := range r.Payloads {
		names = append(names, payload.entry())
	}
	return names
}

// Unlisted returns the entries that the manifest does not list.
func (r *Reader) Unlisted() []string {
	unlisted := maps.Clone(r.entries)
	for _, name := range r.listedNames() {
		delete(unlisted, name)
	}
	return slices.Sorted(maps.Keys(unlisted))
}

func (r *Reader) read(name string, limit uint64) ([]byte, error) {
	file := r.entries[name]
	if file == nil {
		return nil, fmt.Errorf("%s: %w", name, ErrNoEntry)
	}
	if file.UncompressedSize64 > limit {
		return nil, overLimit(name, limit)
	}
	opened, err := file.Open()
	if err != nil {
		return nil, fmt.Errorf("%s is damaged: %w", name, err)
	}
	defer opened.Close()
	content, err := io.ReadAll(opened)
	if err != nil {
		return nil, fmt.Errorf("%s is damaged: %w", name, err)
	}
	return content, nil
}
