// Package agent runs the apply and health stages inside a cluster that the hub cannot reach. The agent
// connects to NATS, and has no access to the log. Start at [Hub.Relay] for the hub's side, and at
// [Agent.Run] for the agent's.
//
// A worker of the hub holds the job, and offers it on the cluster's subject. The agent calls back to
// claim the job, to read the Kustomization that fences it, and to report the outcome, which the hub's
// worker records. A request of the drift watch or of a live patch to the cluster's API server is a job too, whose
// response the agent sends in parts: see tunnel.go. Every message is encrypted with a key that only the hub and that cluster have.
package agent

import (
	"time"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/stages"
)

const (
	// heartbeatInterval is how often an agent reports that it is still working.
	heartbeatInterval = 2 * time.Second
	// silenceTimeout is how long either side waits for the other's next message.
	silenceTimeout = 10 * time.Second

	keySize = 32
)

// Slot has the address of the agent that applies a run.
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

// Outbound is the root of all the subjects that an agent publishes to.
func (a Address) Outbound() string {
	return "sluice.hub." + bus.Token(a.Namespace) + "." + bus.Token(a.Cluster)
}

func (a Address) offers() string { return a.Inbound() + ".offers" }

// verb is what a call asks of the hub.
type verb string

const (
	verbClaim     verb = "claim"
	verbFence     verb = "fence"
	verbHeartbeat verb = "beat"
	verbFinish    verb = "finish"
	verbRespond   verb = "respond"
)

// offer announces a job. The agent calls the subject Ticket below [Address.Outbound].
type offer struct {
	Ticket string `json:"ticket"`
}

type request struct {
	Verb verb `json:"verb"`
	// Nonce ties the reply to this request, so that an old reply cannot be replayed.
	Nonce   string        `json:"nonce"`
	Outcome *outcome      `json:"outcome,omitempty"`
	Part    *responsePart `json:"part,omitempty"`
}

type reply struct {
	Nonce string `json:"nonce"`
	// Job answers a claim. It is nil for a ping, and for all but the first claim.
	Job *job `json:"job,omitempty"`
	// Kustomization answers a fence request. It is nil if the Kustomization has been deleted.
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
	// Request, if set, takes the place of a stage.
	Request *apiRequest `json:"request,omitempty"`
}

type outcome struct {
	Summary string `json:"summary,omitempty"`
	Error   string `json:"error,omitempty"`
	// Reason is set for a [stages.Failure].
	Reason     string `json:"reason,omitempty"`
	Superseded bool   `json:"superseded,omitempty"`
	// Applied, Undone and HealthWaited are the only payloads that an agent can add to a run.
	Applied      *stages.Applied `json:"applied,omitempty"`
	Undone       stages.Undone   `json:"undone,omitempty"`
	HealthWaited bool            `json:"healthWaited,omitempty"`
}
