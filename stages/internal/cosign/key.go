package cosign

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/sha512"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
)

// Key is a trusted public key.
type Key struct{ public crypto.PublicKey }

// ParseKey reads a public key as cosign generate-key-pair writes it.
func ParseKey(text []byte) (Key, error) {
	block, _ := pem.Decode(text)
	if block == nil {
		return Key{}, errors.New("it is no public key in PEM")
	}
	public, err := x509.ParsePKIXPublicKey(block.Bytes)
	if err != nil {
		return Key{}, fmt.Errorf("it holds a %s, and no public key", block.Type)
	}
	return Key{public}, nil
}

// verifies reports whether the key made signature. Cosign 2 hashes with SHA-256
// for any curve, and cosign 3 with the hash that suits the key.
func (k Key) verifies(message, signature []byte) bool {
	short := sha256.Sum256(message)
	middle := sha512.Sum384(message)
	long := sha512.Sum512(message)
	switch public := k.public.(type) {
	case *ecdsa.PublicKey:
		return ecdsa.VerifyASN1(public, short[:], signature) || ecdsa.VerifyASN1(public, middle[:], signature) || ecdsa.VerifyASN1(public, long[:], signature)
	case *rsa.PublicKey:
		return rsa.VerifyPKCS1v15(public, crypto.SHA256, short[:], signature) == nil
	case ed25519.PublicKey:
		return ed25519.Verify(public, message, signature) || ed25519.VerifyWithOptions(public, long[:], signature, &ed25519.Options{Hash: crypto.SHA512}) == nil
	}
	return false
}
