package bundle

import (
	"crypto/ed25519"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
)

// ParseSigningKey reads an Ed25519 private key in PEM, as openssl genpkey writes it.
func ParseSigningKey(text []byte) (ed25519.PrivateKey, error) {
	return parseKey[ed25519.PrivateKey](text, "PRIVATE KEY", x509.ParsePKCS8PrivateKey)
}

// ParseSigner reads an Ed25519 public key in PEM, as openssl pkey -pubout writes it.
func ParseSigner(text []byte) (ed25519.PublicKey, error) {
	return parseKey[ed25519.PublicKey](text, "PUBLIC KEY", x509.ParsePKIXPublicKey)
}

func parseKey[K any](text []byte, label string, parse func([]byte) (any, error)) (key K, err error) {
	block, _ := pem.Decode(text)
	switch {
	case block == nil:
		return key, fmt.Errorf("it is not PEM, which starts with -----BEGIN %s-----", label)
	case block.Type != label:
		return key, fmt.Errorf("want a %s, and this is a %s", label, block.Type)
	}
	parsed, err := parse(block.Bytes)
	if err != nil {
		return key, fmt.Errorf("the key is damaged: %w", err)
	}
	key, ok := parsed.(K)
	if !ok {
		return key, errors.New("the key is not an Ed25519 key")
	}
	return key, nil
}

// Fingerprint is the SHA-256 of a public key's DER form.
func Fingerprint(key ed25519.PublicKey) string {
	der, _ := x509.MarshalPKIXPublicKey(key) // it fails only for other types
	return digestOf(der)
}
