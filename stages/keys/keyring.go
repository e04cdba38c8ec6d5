package keys

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strings"

	"filippo.io/age"
	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/armor"
	"github.com/getsops/sops/v3"
	sopsage "github.com/getsops/sops/v3/age"
	"github.com/getsops/sops/v3/keys"
	"github.com/getsops/sops/v3/pgp"
	"github.com/getsops/sops/v3/shamir"
)

// The suffixes of a keyring's entries that hold private keys.
const (
	// AgeSuffix marks an entry of age identities.
	AgeSuffix = ".agekey"
	pgpSuffix = ".asc"
)

// dataKeySize is that of AES-256. A Shamir share is one byte longer.
const dataKeySize = 32

// keyring is one Kustomization's master keys and credentials. It never lets sops
// look for others, in this process' environment, files or programs.
type keyring struct {
	age []age.Identity
	pgp openpgp.EntityList
	services
}

// newKeyring parses the entries. It never returns a parser's own error, which can quote a key.
func newKeyring(entries map[string][]byte, identity Identity) (*keyring, error) {
	ring := &keyring{services: services{entries: entries, identity: identity}}
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		switch content := bytes.NewReader(bytes.TrimSpace(entries[name])); path.Ext(name) {
		case AgeSuffix:
			identities, err := age.ParseIdentities(content)
			if err != nil {
				return nil, fmt.Errorf("%s is no list of age identities (AGE-SECRET-KEY-…)", name)
			}
			ring.age = append(ring.age, identities...)
		case pgpSuffix:
			entities, err := openpgp.ReadArmoredKeyRing(content)
			if err != nil {
				return nil, fmt.Errorf("%s is no armored OpenPGP key", name)
			}
			ring.pgp = append(ring.pgp, entities...)
		}
	}
	return ring, nil
}

// unwrap returns a document's data key. With several key groups, each holds a share of it.
func (r *keyring) unwrap(ctx context.Context, metadata sops.Metadata) ([]byte, error) {
	var shares [][]byte
	var problems []string
	for _, group := range metadata.KeyGroups {
		if share, tried := r.unwrapGroup(ctx, group); share != nil {
			shares = append(shares, share)
		} else {
			problems = append(problems, tried...)
		}
	}
	switch several := len(metadata.KeyGroups) > 1; {
	case len(shares) == 0:
		return nil, fmt.Errorf("none of its keys can be used: %s", strings.Join(problems, "; "))
	case several && len(shares) < metadata.ShamirThreshold:
		return nil, fmt.Errorf("it needs keys of %d groups, and has %d: %s", metadata.ShamirThreshold, len(shares), strings.Join(problems, "; "))
	case several:
		return shamir.Combine(shares)
	}
	return shares[0], nil
}

// unwrapGroup tries the keys that need no network first.
func (r *keyring) unwrapGroup(ctx context.Context, group sops.KeyGroup) (share []byte, problems []string) {
	var local, remote sops.KeyGroup
	for _, master := range group {
		if kind := master.TypeToIdentifier(); kind == sopsage.KeyTypeIdentifier || kind == pgp.KeyTypeIdentifier {
			local = append(local, master)
		} else {
			remote = append(remote, master)
		}
	}
	for _, master := range append(local, remote...) {
		share, err := r.unwrapWith(ctx, master)
		if err == nil && len(share) < dataKeySize {
			err = errors.New("what it unwraps is no data key")
		}
		if err == nil {
			return share, nil
		}
		problems = append(problems, fmt.Sprintf("%s %s: %s", master.TypeToIdentifier(), master.ToString(), strings.Join(strings.Fields(err.Error()), " ")))
	}
	return nil, problems
}

func (r *keyring) unwrapWith(ctx context.Context, master keys.MasterKey) ([]byte, error) {
	switch master := master.(type) {
	case *sopsage.MasterKey:
		return r.unwrapAge(master)
	case *pgp.MasterKey:
		return r.unwrapPGP(master)
	}
	return r.unwrapRemote(ctx, master)
}

func (r *keyring) unwrapAge(master *sopsage.MasterKey) ([]byte, error) {
	if len(r.age) == 0 {
		return nil, errors.New("there is no *" + AgeSuffix + " entry")
	}
	sopsage.ParsedIdentities(r.age).ApplyToMasterKey(master)
	key, err := master.Decrypt()
	if err != nil {
		return nil, errors.New("no *" + AgeSuffix + " entry fits")
	}
	return key, nil
}

// unwrapPGP does without sops, which reads keys only from files and falls back to gpg.
func (r *keyring) unwrapPGP(master *pgp.MasterKey) ([]byte, error) {
	block, err := armor.Decode(strings.NewReader(master.EncryptedKey))
	if err != nil {
		return nil, errors.New("its wrapped key is no PGP message")
	}
	message, err := openpgp.ReadMessage(block.Body, r.pgp, nil, nil)
	if err != nil {
		return nil, errors.New("no *" + pgpSuffix + " entry has the private key, without a passphrase")
	}
	return io.ReadAll(io.LimitReader(message.UnverifiedBody, 2*dataKeySize))
}
