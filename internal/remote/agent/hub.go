package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/fluxcd/pkg/apis/meta"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/stages"
)

// SecretKey is the key, in a cluster's Secret, of the agent's encryption key.
const SecretKey = "key"

// offerInterval is how often a job is offered until an agent takes it.
const offerInterval = 500 * time.Millisecond

var (
	// ErrNoKey means that the hub has no valid key for an agent.
	ErrNoKey = errors.New("no agent key")

	errSilent = errors.New("its agent is not connected, or has another key")
)

// Hub hands jobs to agents.
type Hub struct {
	line *bus.Line
	// cluster is the hub's own cluster, which has the Kustomizations and the agents' keys.
	cluster client.Reader
	// timeout is how long the hub waits for an agent's next message.
	timeout time.Duration
}

// NewHub returns a hub that reaches agents over b.
func NewHub(b *bus.Bus, cluster client.Reader) *Hub {
	return &Hub{line: b.Line(), cluster: cluster, timeout: silenceTimeout}
}

// Ping returns nil if the agent answers.
func (h *Hub) Ping(ctx context.Context, address Address) error {
	_, err := h.dispatch(ctx, address, nil, nil)
	if errors.Is(err, context.DeadlineExceeded) {
		return errSilent
	}
	return err
}

// Relay returns a stage that sends each job to the run's agent. A run with no agent goes to direct.
func (h *Hub) Relay(name stages.Name, direct stages.Stage) stages.Stage {
	return stages.Func(func(ctx context.Context, workerJob *stages.Job) (stages.Result, error) {
		if !Slot.IsSet(workerJob.Payloads) {
			return direct.Run(ctx, workerJob)
		}
		address, err := Slot.Get(ctx, workerJob.Payloads)
		if err != nil {
			return stages.Result{}, err
		}
		sent, err := jobOf(ctx, name, workerJob)
		if err != nil {
			return stages.Result{}, err
		}
		done, err := h.dispatch(ctx, address, sent, nil)
		if errors.Is(err, ErrNoKey) {
			return stages.Result{}, stages.Fail(meta.ReconciliationFailedReason, err)
		}
		if err != nil {
			return stages.Result{}, fmt.Errorf("cluster %s: %w", address.Cluster, err)
		}
		return done.record(ctx, workerJob)
	})
}

// jobOf returns the job to send. It leaves out the source and the variables, which may hold other
// clusters' secrets.
func jobOf(ctx context.Context, stage stages.Name, workerJob *stages.Job) (_ *job, err error) {
	sent := &job{Stage: stage, Run: workerJob.Run, Namespace: workerJob.Namespace, Name: workerJob.Name, Revision: workerJob.Revision, Payloads: map[string][]byte{}}
	for _, slot := range stages.SlotsWith(stages.SentToAgent) {
		if digest := workerJob.Payloads.Digests[slot]; digest != "" {
			sent.Payloads[slot], err = workerJob.Payloads.Content.Get(ctx, digest)
			if err != nil {
				return nil, fmt.Errorf("reading the run's %s: %w", slot, err)
			}
		}
	}
	return sent, nil
}

// record stores what the agent applied, and returns its result. It masks the texts, since the agent
// does not know which values are secret.
func (o *outcome) record(ctx context.Context, workerJob *stages.Job) (stages.Result, error) {
	secrets, err := stages.ReadSecrets(ctx, workerJob.Payloads)
	if err == nil && o.Applied != nil {
		err = stages.PutApplied(ctx, workerJob.Payloads, *o.Applied, o.Undone)
	}
	if err == nil && o.HealthWaited {
		err = stages.HealthWaitedSlot.Put(ctx, workerJob.Payloads, true)
	}
	if err != nil {
		return stages.Result{}, err
	}
	result := stages.Result{Summary: secrets.Redact(o.Summary)}
	cause := errors.New(secrets.Redact(o.Error))
	switch {
	case o.Superseded:
		return result, fmt.Errorf("%w: as the agent found", stages.ErrSuperseded)
	case o.Reason != "":
		return result, stages.Fail(knownReason(o.Reason), cause)
	case o.Error != "":
		return result, cause
	}
	return result, nil
}

// knownReason limits an agent to known reasons, since the API server refuses a condition with a malformed reason.
func knownReason(reason string) string {
	switch reason {
	case meta.PruneFailedReason, meta.HealthCheckFailedReason, meta.InvalidCELExpressionReason:
		return reason
	}
	return meta.ReconciliationFailedReason
}

func (h *Hub) sealFor(ctx context.Context, address Address) (seal, error) {
	var secret corev1.Secret
	err := h.cluster.Get(ctx, client.ObjectKey{Namespace: address.Namespace, Name: address.Secret}, &secret)
	if err != nil && !apierrors.IsNotFound(err) {
		return seal{}, err
	}
	sealer, keyErr := newSeal(address, secret.Data[SecretKey])
	err = cmp.Or(err, keyErr)
	if err != nil {
		return seal{}, fmt.Errorf("%w in %q of the Secret %s: %w", ErrNoKey, SecretKey, address.Secret, err)
	}
	return sealer, nil
}
