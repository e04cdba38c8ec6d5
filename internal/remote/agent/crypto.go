package agent

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/klauspost/compress/s2"

	"github.com/sluice-gitops/sluice/bus"
)

var errUnreadable = errors.New("the message is not sealed with this cluster's key")

// seal encrypts the messages between the hub and one agent.
type seal struct{ aead cipher.AEAD }

func newSeal(address Address, secret []byte) (seal, error) {
	if len(secret) < keySize {
		return seal{}, fmt.Errorf("an agent's key needs %d or more random bytes, and this has %d", keySize, len(secret))
	}
	key, err := hkdf.Key(sha256.New, secret, nil, "sluice agent key v1 "+address.Inbound(), keySize)
	if err != nil {
		return seal{}, err
	}
	block, err := aes.NewCipher(key)
	if err != nil {
		return seal{}, err
	}
	aead, err := cipher.NewGCMWithRandomNonce(block)
	return seal{aead}, err
}

// message is authenticated with its job's ticket and its kind, so that it cannot pass for another message.
type message interface{ kind() string }

func (offer) kind() string   { return "offer" }
func (request) kind() string { return "request" }
func (reply) kind() string   { return "reply" }

// pack compresses and encrypts a message.
func pack[M message](s seal, ticket string, m M) ([]byte, error) {
	encoded, err := json.Marshal(m)
	return s.aead.Seal(nil, nil, s2.Encode(nil, encoded), []byte(ticket+m.kind())), err
}

// unpack is the inverse of pack. It refuses a message that would decompress to more than [bus.MaxTransfer] bytes.
func unpack[M message](s seal, ticket string, sealed []byte) (m M, err error) {
	compressed, err := s.aead.Open(nil, nil, sealed, []byte(ticket+m.kind()))
	if err != nil {
		return m, errUnreadable
	}
	if size, _ := s2.DecodedLen(compressed); size > bus.MaxTransfer {
		return m, errUnreadable
	}
	encoded, err := s2.Decode(nil, compressed)
	if err != nil {
		return m, err
	}
	err = json.Unmarshal(encoded, &m)
	return m, err
}
