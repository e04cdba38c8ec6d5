// Package agent runs the apply and health stages inside a cluster that the hub
// cannot reach. The agent dials out to NATS, and has no access to the log.
//
// A worker of the hub holds the job, and offers it on the cluster's subject. The
// agent calls back for the job and its payloads, for the Kustomization that
// fences it, and with the outcome, which the hub's worker records. All of that
// is sealed under a key that only the hub and that cluster have.
package agent

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/klauspost/compress/s2"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/stages"
)

const (
	// beatEvery is how often an agent says that it is still at work, and silence how long either side waits for the other.
	beatEvery = 2 * time.Second
	silence   = 10 * time.Second

	keySize = 32
)

// Slot is an input of each run that an agent applies.
var Slot = stages.Slot[Address](stages.AgentSlot)

// Address names an agent.
type Address struct {
	// Namespace is that of the cluster's Secret on the hub.
	Namespace string `json:"namespace"`
	Cluster   string `json:"cluster"`
	// Secret holds the agent's key. Only the hub needs it.
	Secret string `json:"secret,omitempty"`
}

// Inbound is the root of all the subjects that an agent subscribes to.
func (a Address) Inbound() string {
	return "sluice.agent." + bus.Token(a.Namespace) + "." + bus.Token(a.Cluster)
}

// Outbound is the root of all that it publishes to.
func (a Address) Outbound() string {
	return "sluice.hub." + bus.Token(a.Namespace) + "." + bus.Token(a.Cluster)
}

func (a Address) offers() string { return a.Inbound() + ".offers" }

// verb is what a call asks of the hub.
type verb string

const (
	claim  verb = "claim"
	fence  verb = "fence"
	beat   verb = "beat"
	finish verb = "finish"
)

// offer names the subject, below [Address.Outbound], on which a job waits.
type offer struct {
	Ticket string `json:"ticket"`
}

type request struct {
	Verb verb `json:"verb"`
	// Nonce ties the reply to this request, so that an old reply cannot be played again.
	Nonce   string   `json:"nonce"`
	Outcome *outcome `json:"outcome,omitempty"`
}

type reply struct {
	Nonce string `json:"nonce"`
	// Job answers a claim. It is nil for a ping, and for all but the first claim.
	Job *job `json:"job,omitempty"`
	// Kustomization answers a fence. It is nil if that is gone.
	Kustomization *api.Kustomization `json:"kustomization,omitempty"`
}

type job struct {
	Stage     stages.Name `json:"stage"`
	Run       string      `json:"run"`
	Namespace string      `json:"namespace"`
	Name      string      `json:"name"`
	Revision  string      `json:"revision"`
	// Payloads has the content of the slots that the stage reads.
	Payloads map[string][]byte `json:"payloads"`
}

type outcome struct {
	Summary string `json:"summary,omitempty"`
	Error   string `json:"error,omitempty"`
	// Reason is set for a [stages.Failure].
	Reason     string `json:"reason,omitempty"`
	Superseded bool   `json:"superseded,omitempty"`
	// Applied is the one payload that an agent can add to a run.
	Applied *stages.Applied `json:"applied,omitempty"`
}

// seal encrypts what passes between the hub and one agent.
type seal struct{ aead cipher.AEAD }

var errUnreadable = errors.New("the message is not sealed with this cluster's key")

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

// A message is sealed with its job's ticket and its kind, so that it cannot pass for another.
type message interface{ kind() string }

func (offer) kind() string   { return "offer" }
func (request) kind() string { return "request" }
func (reply) kind() string   { return "reply" }

func pack[M message](s seal, ticket string, m M) ([]byte, error) {
	encoded, err := json.Marshal(m)
	return s.aead.Seal(nil, nil, s2.Encode(nil, encoded), []byte(ticket+m.kind())), err
}

func unpack[M message](s seal, ticket string, sealed []byte) (m M, err error) {
	compressed, err := s.aead.Open(nil, nil, sealed, []byte(ticket+m.kind()))
	if size, _ := s2.DecodedLen(compressed); err != nil || size > bus.MaxCall {
		return m, errUnreadable
	}
	encoded, err := s2.Decode(nil, compressed)
	if err != nil {
		return m, err
	}
	err = json.Unmarshal(encoded, &m)
	return m, err
}
