package store

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"os"
	"slices"
)

// keySize is the length of every key, and the minimum length of a sealing key's file.
const keySize = 32

// Key is a sealing key. It wraps the data key of each payload.
type Key struct {
	// ID names the key in envelopes, and reveals nothing of it.
	ID   string
	wrap cipher.AEAD
	// others are used only to open envelopes.
	others []Key
}

// AlsoReading returns a key that seals as k does, and also opens what others sealed.
func (k Key) AlsoReading(others ...Key) Key {
	k.others = slices.Clone(k.others)
	for _, other := range others {
		k.others = append(k.others, other.ring()...)
	}
	return k
}

// ring returns every key that k can open envelopes with.
func (k Key) ring() []Key { return append([]Key{k}, k.others...) }

// NewKey derives a sealing key from 32 or more random bytes.
func NewKey(secret []byte) (Key, error) {
	if len(secret) < keySize {
		return Key{}, fmt.Errorf("a sealing key needs %d or more random bytes, and this has %d", keySize, len(secret))
	}
	derived, err := hkdf.Key(sha256.New, secret, nil, "sluice sealing key v1", keySize+8)
	if err != nil {
		return Key{}, err
	}
	wrap, err := newAEAD(derived[:keySize])
	return Key{ID: hex.EncodeToString(derived[keySize:]), wrap: wrap}, err
}

// RandomKey returns a key for a store that ends with the process.
func RandomKey() (Key, error) { return NewKey(randomBytes()) }

// ReadKey reads a sealing key from a file.
func ReadKey(path string) (Key, error) {
	secret, err := os.ReadFile(path)
	if err != nil {
		return Key{}, fmt.Errorf("reading the sealing key: %w", err)
	}
	key, err := NewKey(secret)
	if err != nil {
		return Key{}, fmt.Errorf("%s: %w", path, err)
	}
	return key, nil
}

func randomBytes() []byte {
	random := make([]byte, keySize)
	rand.Read(random)
	return random
}

// newAEAD returns AES-256-GCM that puts a random nonce before each ciphertext.
func newAEAD(key []byte) (cipher.AEAD, error) {
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	return cipher.NewGCMWithRandomNonce(block)
}
