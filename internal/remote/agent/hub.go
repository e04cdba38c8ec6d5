package agent

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/fluxcd/pkg/apis/meta"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/stages"
)

// SecretKey is where a cluster's Secret has its agent's key.
const SecretKey = "key"

// offerEvery is how often a job is offered until an agent takes it.
const offerEvery = 500 * time.Millisecond

var (
	// ErrNoKey means that the hub has nothing to seal an agent's work with.
	ErrNoKey = errors.New("no agent key")

	errSilent = errors.New("its agent is not connected, or has another key")
)

// Hub hands jobs to agents.
type Hub struct {
	line *bus.Line
	// cluster is the hub's own, which has the Kustomizations and the agents' keys.
	cluster client.Reader
}

// NewHub returns a hub that reaches agents over b.
func NewHub(b *bus.Bus, cluster client.Reader) *Hub { return &Hub{b.Line(), cluster} }

// Ping returns nil if the agent answers.
func (h *Hub) Ping(ctx context.Context, address Address) error {
	_, err := h.hand(ctx, address, nil)
	if errors.Is(err, context.DeadlineExceeded) {
		return errSilent
	}
	return err
}

// Relay returns a stage that has a run's agent do it, and leaves runs without one to direct.
func (h *Hub) Relay(name stages.Name, direct stages.Stage) stages.Stage {
	return stages.Func(func(ctx context.Context, held *stages.Job) (stages.Result, error) {
		if Slot.Digest(held.Payloads) == "" {
			return direct.Run(ctx, held)
		}
		address, err := Slot.Get(ctx, held.Payloads)
		if err != nil {
			return stages.Result{}, err
		}
		sent, err := jobOf(ctx, name, held)
		if err != nil {
			return stages.Result{}, err
		}
		done, err := h.hand(ctx, address, sent)
		if errors.Is(err, ErrNoKey) {
			return stages.Result{}, stages.Fail(meta.ReconciliationFailedReason, err)
		}
		if err != nil {
			return stages.Result{}, fmt.Errorf("cluster %s: %w", address.Cluster, err)
		}
		return done.record(ctx, held)
	})
}

// jobOf leaves out the source and the variables, which may hold other clusters' secrets.
func jobOf(ctx context.Context, stage stages.Name, held *stages.Job) (_ *job, err error) {
	sent := &job{Stage: stage, Run: held.Run, Namespace: held.Namespace, Name: held.Name, Revision: held.Revision, Payloads: map[string][]byte{}}
	for _, slot := range stages.SlotsWith(stages.SentToAgent) {
		if digest := held.Payloads.Digests[slot]; digest != "" {
			if sent.Payloads[slot], err = held.Payloads.Content.Get(ctx, digest); err != nil {
				return nil, fmt.Errorf("reading the run's %s: %w", slot, err)
			}
		}
	}
	return sent, nil
}

// record masks what the agent says, since it does not know which values are secret.
func (o *outcome) record(ctx context.Context, held *stages.Job) (stages.Result, error) {
	secrets, err := stages.ReadSecrets(ctx, held.Payloads)
	if err == nil && o.Applied != nil {
		err = stages.AppliedSlot.Put(ctx, held.Payloads, *o.Applied)
	}
	if err != nil {
		return stages.Result{}, err
	}
	result, cause := stages.Result{Summary: secrets.Redact(o.Summary)}, errors.New(secrets.Redact(o.Error))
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

// knownReason keeps an agent from writing a condition that the API server would refuse.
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
	if err = cmp.Or(err, keyErr); err != nil {
		return seal{}, fmt.Errorf("%w in %q of the Secret %s: %w", ErrNoKey, SecretKey, address.Secret, err)
	}
	return sealer, nil
}

// handover is one job on its way to an agent and back.
type handover struct {
	*Hub
	seal   seal
	ticket string
	job    *job
	// claimed belongs to the goroutine that answers.
	claimed bool

	heard chan struct{}
	done  chan *outcome
}

// hand offers a job, or for nil a ping, and waits for its outcome while the agent keeps in touch.
func (h *Hub) hand(ctx context.Context, address Address, sent *job) (_ *outcome, err error) {
	over := &handover{Hub: h, ticket: rand.Text(), job: sent, heard: make(chan struct{}, 1), done: make(chan *outcome, 1)}
	if over.seal, err = h.sealFor(ctx, address); err != nil {
		return nil, err
	}
	offered, err := pack(over.seal, "", offer{over.ticket})
	if err != nil {
		return nil, err
	}
	stop, err := h.line.Answer(address.Outbound()+"."+over.ticket, func(sealed []byte) ([]byte, error) { return over.answer(ctx, sealed) })
	if err != nil {
		return nil, err
	}
	defer stop()
	offering, patience := time.NewTimer(0), time.NewTimer(silence)
	for {
		select {
		case <-offering.C:
			if err := h.line.Send(address.offers(), offered); err != nil {
				return nil, err
			}
			offering.Reset(offerEvery)
		case <-over.heard:
			offering.Stop()
			patience.Reset(silence)
		case done := <-over.done:
			return done, nil
		case <-patience.C:
			return nil, errSilent
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (o *handover) answer(ctx context.Context, sealed []byte) ([]byte, error) {
	asked, err := unpack[request](o.seal, o.ticket, sealed)
	if err != nil {
		return nil, err
	}
	signal(o.heard, struct{}{})
	answer := reply{Nonce: asked.Nonce}
	switch {
	case o.job == nil || asked.Verb == finish:
		signal(o.done, cmp.Or(asked.Outcome, &outcome{}))
	case asked.Verb == claim && !o.claimed:
		o.claimed, answer.Job = true, o.job
	case asked.Verb == fence:
		answer.Kustomization = &api.Kustomization{}
		err := o.cluster.Get(ctx, client.ObjectKey{Namespace: o.job.Namespace, Name: o.job.Name}, answer.Kustomization)
		if apierrors.IsNotFound(err) {
			answer.Kustomization = nil
		} else if err != nil {
			return nil, errors.New("the hub cannot read the Kustomization")
		}
	}
	return pack(o.seal, o.ticket, answer)
}

func signal[T any](to chan T, value T) {
	select {
	case to <- value:
	default:
	}
}
