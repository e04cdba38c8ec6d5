package agent

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/target"
)

// Agent runs the jobs that the hub offers to one cluster. It keeps no state between jobs.
type Agent struct {
	Address Address
	Key     []byte
	// Stage returns the named stage, or nil. The stage must read its job's Kustomization through hub.
	Stage func(name stages.Name, hub client.Reader) stages.Stage
	// Targets gives the access to the cluster for the hub's requests.
	Targets *target.Resolver
	Logger  *zap.Logger
}

// Run takes jobs from line until ctx ends.
func (a Agent) Run(ctx context.Context, line *bus.Line) error {
	sealer, err := newSeal(a.Address, a.Key)
	if err != nil {
		return err
	}
	tickets := make(chan string)
	stop, err := line.Listen(a.Address.offers(), func(sealed []byte) {
		offered, err := unpack[offer](sealer, "", sealed)
		if err != nil {
			a.Logger.Warn("cannot read an offer: the hub has another key for this cluster")
			return
		}
		select {
		case tickets <- offered.Ticket:
		case <-ctx.Done():
		}
	})
	if err != nil {
		return err
	}
	defer stop()
	var jobs sync.WaitGroup
	defer jobs.Wait()
	for {
		select {
		case ticket := <-tickets:
			hub := &hubClient{line: line, seal: sealer, subject: a.Address.Outbound() + "." + ticket, ticket: ticket}
			jobs.Go(func() { a.work(ctx, hub) })
		case <-ctx.Done():
			return nil
		}
	}
}

// work claims one job, runs it and reports the outcome. It never logs a stage's error, since only the
// hub can mask the secrets in it.
func (a Agent) work(ctx context.Context, hub *hubClient) {
	working, stop := context.WithCancel(ctx)
	defer stop()
	go hub.sendHeartbeats(working, stop) // before the claim, since a large job can take long to download
	claimed, err := hub.call(working, request{Verb: verbClaim})
	if err != nil && !errors.Is(err, bus.ErrNoListener) && ctx.Err() == nil {
		a.Logger.Warn("cannot take a job; the hub will offer it again", zap.Error(err))
	}
	if err != nil || claimed.Job == nil {
		return // a ping, a job that another agent has claimed, or one that the hub has abandoned
	}
	sent := claimed.Job
	hub.slowdown.Store(sent.slowdown())
	if sent.Request != nil {
		a.forward(working, sent, hub)
		return
	}
	logger := a.Logger.With(zap.String("stage", string(sent.Stage)), zap.String("run", sent.Run), zap.String("revision", sent.Revision))
	done := a.runStage(working, sent, hub)
	if working.Err() != nil {
		logger.Info("gave up a job, which the hub no longer waits for")
		return
	}
	if _, err := hub.call(ctx, request{Verb: verbFinish, Outcome: &done}); err != nil {
		logger.Warn("cannot report an outcome; the hub will offer the job again", zap.Error(err))
		return
	}
	logger.Info("finished a job", zap.Bool("succeeded", done.Error == ""))
}

func (a Agent) runStage(ctx context.Context, sent *job, hub client.Reader) outcome {
	stage := a.Stage(sent.Stage, hub)
	if stage == nil {
		return outcome{Error: fmt.Sprintf("the agent has no stage %s: upgrade it", sent.Stage)}
	}
	payloads := stages.NewPayloads(memoryContent(sent.Payloads), nil)
	for slot := range sent.Payloads {
		payloads.Digests[slot] = slot
	}
	result, err := stage.Run(ctx, &stages.Job{Run: sent.Run, Namespace: sent.Namespace, Name: sent.Name, Revision: sent.Revision, Payloads: payloads})
	done := outcome{Summary: result.Summary, Superseded: errors.Is(err, stages.ErrSuperseded), HealthWaited: stages.HealthWaitedSlot.IsSet(payloads)}
	if err != nil {
		done.Error = err.Error()
	}
	if failure, ok := errors.AsType[*stages.Failure](err); ok {
		done.Reason = failure.Reason
	}
	if applied, err := stages.AppliedSlot.Get(ctx, payloads); err == nil && sent.Stage == stages.Apply {
		done.Applied = &applied
		done.Undone, _ = stages.UndoneSlot.Get(ctx, payloads) // it may be empty
	}
	return done
}

// memoryContent is a [stages.Content] for one job. Its keys are not digests, and never leave the agent.
type memoryContent map[string][]byte

func (m memoryContent) Put(_ context.Context, value []byte) (string, error) {
	name := rand.Text()
	m[name] = value
	return name, nil
}

func (m memoryContent) Get(_ context.Context, name string) ([]byte, error) { return m[name], nil }

// hubClient calls the hub's worker that holds one job. It is a [client.Reader] for that job's Kustomization.
type hubClient struct {
	line            *bus.Line
	seal            seal
	subject, ticket string
	// slowdown is [job.slowdown], once the job is known.
	slowdown atomic.Int64
}

func (c *hubClient) call(ctx context.Context, req request) (reply, error) {
	req.Nonce = rand.Text()
	sealed, err := pack(c.seal, c.ticket, req)
	if err == nil {
		sealed, err = c.line.Call(ctx, c.subject, sealed, silenceTimeout)
	}
	if err != nil {
		return reply{}, fmt.Errorf("calling the hub: %w", err)
	}
	answer, err := unpack[reply](c.seal, c.ticket, sealed)
	if err == nil && answer.Nonce != req.Nonce {
		err = errUnreadable
	}
	return answer, err
}

// sendHeartbeats calls stop once the hub's worker no longer holds the job.
func (c *hubClient) sendHeartbeats(ctx context.Context, stop func()) {
	defer stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(heartbeatInterval * time.Duration(max(c.slowdown.Load(), 1))):
		}
		if _, err := c.call(ctx, request{Verb: verbHeartbeat}); err != nil {
			return
		}
	}
}

// Get returns the job's own Kustomization, whatever name is.
func (c *hubClient) Get(ctx context.Context, name client.ObjectKey, into client.Object, _ ...client.GetOption) error {
	k, isKustomization := into.(*api.Kustomization)
	if !isKustomization {
		return errors.ErrUnsupported
	}
	answer, err := c.call(ctx, request{Verb: verbFence})
	if err != nil {
		return err
	}
	if answer.Kustomization == nil {
		return apierrors.NewNotFound(schema.GroupResource{Resource: "kustomizations"}, name.Name)
	}
	*k = *answer.Kustomization
	return nil
}

// List implements [client.Reader]. Agents cannot list the hub's objects.
func (*hubClient) List(context.Context, client.ObjectList, ...client.ListOption) error {
	return errors.ErrUnsupported
}
