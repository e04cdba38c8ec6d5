package agent

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
)

// session is one job on the hub's side. Its states are:
//
//   - offered: the hub repeats the offer until an agent calls.
//   - claimed: an agent has the job, and sends heartbeats.
//   - finished: the agent has reported the outcome.
//
// A session fails if no message arrives within the hub's timeout. While heartbeats arrive, it lasts
// until the stage's own timeout on the agent, or until the run is superseded.
type session struct {
	cluster client.Reader
	seal    seal
	ticket  string
	// job is nil for a ping.
	job *job
	// respond takes the parts of the response to the job's request, if it has one.
	respond func(*responsePart) error
	// claimed is used only by the goroutine that answers calls.
	claimed bool

	// heard signals each valid call, and done the outcome.
	heard chan struct{}
	done  chan *outcome
}

// dispatch offers a job to an agent, and waits for the outcome. A nil job is a ping.
func (h *Hub) dispatch(ctx context.Context, address Address, sent *job, respond func(*responsePart) error) (*outcome, error) {
	sealer, err := h.sealFor(ctx, address)
	if err != nil {
		return nil, err
	}
	s := &session{
		cluster: h.cluster,
		seal:    sealer,
		ticket:  rand.Text(),
		job:     sent,
		respond: respond,
		heard:   make(chan struct{}, 1),
		done:    make(chan *outcome, 1),
	}
	offered, err := pack(s.seal, "", offer{s.ticket})
	if err != nil {
		return nil, err
	}
	stop, err := h.line.Answer(address.Outbound()+"."+s.ticket, func(sealed []byte) ([]byte, error) { return s.answer(ctx, sealed) })
	if err != nil {
		return nil, err
	}
	defer stop()
	nextOffer := time.NewTimer(0)
	timeout := time.NewTimer(h.timeout)
	for {
		select {
		case <-nextOffer.C:
			if err := h.line.Send(address.offers(), offered); err != nil {
				return nil, err
			}
			nextOffer.Reset(offerInterval)
		case <-s.heard:
			nextOffer.Stop()
			timeout.Reset(h.timeout * time.Duration(sent.slowdown()))
		case done := <-s.done:
			return done, nil
		case <-timeout.C:
			return nil, errSilent
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// answer handles one call from an agent.
func (s *session) answer(ctx context.Context, sealed []byte) ([]byte, error) {
	req, err := unpack[request](s.seal, s.ticket, sealed)
	if err != nil {
		return nil, err
	}
	trySend(s.heard, struct{}{})
	answer := reply{Nonce: req.Nonce}
	switch {
	case s.job == nil || req.Verb == verbFinish:
		trySend(s.done, cmp.Or(req.Outcome, &outcome{}))
	case req.Verb == verbClaim && !s.claimed:
		s.claimed = true
		answer.Job = s.job
	case req.Verb == verbRespond && req.Part != nil && s.respond != nil:
		if err := s.respond(req.Part); err != nil {
			return nil, errors.New("the hub no longer reads the response")
		}
	case req.Verb == verbFence && s.job.Request == nil:
		answer.Kustomization = &api.Kustomization{}
		err := s.cluster.Get(ctx, client.ObjectKey{Namespace: s.job.Namespace, Name: s.job.Name}, answer.Kustomization)
		if apierrors.IsNotFound(err) {
			answer.Kustomization = nil
		} else if err != nil {
			return nil, errors.New("the hub cannot read the Kustomization")
		}
	}
	return pack(s.seal, s.ticket, answer)
}

// trySend drops the value if the channel is full.
func trySend[T any](to chan T, value T) {
	select {
	case to <- value:
	default:
	}
}
