package agent

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/fluxcd/pkg/apis/meta"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

const password = "correct-horse-battery"

// fixture is a hub on an embedded NATS server, and one cluster's address and key.
type fixture struct {
	t       *testing.T
	bus     *bus.Bus
	hub     *Hub
	cluster client.Client
	address Address
	key     []byte
}

func newFixture(t *testing.T) *fixture {
	t.Helper()
	t.Parallel()
	b, err := bus.InMemory(t.Context())
	require.NoError(t, err)
	t.Cleanup(b.Close)
	scheme := runtime.NewScheme()
	require.NoError(t, errors.Join(corev1.AddToScheme(scheme), api.AddToScheme(scheme)))
	key := []byte(rand.Text() + rand.Text())
	cluster := fake.NewClientBuilder().WithScheme(scheme).WithObjects(
		&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "fleets", Name: "edge"}, Data: map[string][]byte{SecretKey: key}},
		&api.Kustomization{ObjectMeta: metav1.ObjectMeta{Namespace: "fleets", Name: "apps"}},
	).Build()
	address := Address{Namespace: "fleets", Cluster: "edge", Secret: "edge"}
	return &fixture{t: t, bus: b, hub: NewHub(b, cluster), cluster: cluster, address: address, key: key}
}

// stageFunc is a stage that also gets the agent's reader for the hub.
type stageFunc func(ctx context.Context, job *stages.Job, hub client.Reader) (stages.Result, error)

// startAgent runs an agent whose only stage is apply, and returns its log.
func (f *fixture) startAgent(key []byte, apply stageFunc) *observer.ObservedLogs {
	core, logs := observer.New(zap.DebugLevel)
	agent := Agent{Address: f.address, Key: key, Logger: zap.New(core)}
	agent.Stage = func(name stages.Name, hub client.Reader) stages.Stage {
		if name != stages.Apply {
			return nil
		}
		return stages.Func(func(ctx context.Context, job *stages.Job) (stages.Result, error) { return apply(ctx, job, hub) })
	}
	var running sync.WaitGroup
	running.Go(func() { assert.NoError(f.t, agent.Run(f.t.Context(), f.bus.Line())) })
	f.t.Cleanup(running.Wait)
	return logs
}

func returning(result stages.Result, err error) stageFunc {
	return func(context.Context, *stages.Job, client.Reader) (stages.Result, error) { return result, err }
}

// newJob returns a job for the agent, with a secret variable and one object that holds text.
func (f *fixture) newJob(text string) *stages.Job {
	payloads := stages.NewPayloads(memoryContent{}, nil)
	variables := stages.Variables{Values: map[string]stages.Variable{"password": {Value: password, Secret: true}}}
	objects := kubeobj.Objects{{Object: map[string]any{"kind": "ConfigMap", "text": text}}}
	require.NoError(f.t, errors.Join(
		Slot.Put(f.t.Context(), payloads, f.address),
		stages.VariablesSlot.Put(f.t.Context(), payloads, variables),
		stages.ObjectsSlot.Put(f.t.Context(), payloads, objects),
	))
	return &stages.Job{Run: "7-abc", Namespace: "fleets", Name: "apps", Revision: "main@sha1:123", Payloads: payloads}
}

func (f *fixture) apply(job *stages.Job) (stages.Result, error) {
	return f.hub.Relay(stages.Apply, nil).Run(f.t.Context(), job)
}

// echo reports the text of the job's object as the name of an applied object.
func echo(ctx context.Context, job *stages.Job, _ client.Reader) (stages.Result, error) {
	objects, err := stages.ObjectsSlot.Get(ctx, job.Payloads)
	if err != nil {
		return stages.Result{}, err
	}
	applied := stages.Applied{Actions: []stages.ObjectAction{{Object: fmt.Sprint(objects[0].Object["text"]), Action: "created"}}}
	summary := fmt.Sprintf("%s %s/%s %s %v", job.Run, job.Namespace, job.Name, job.Revision, slices.Sorted(maps.Keys(job.Payloads.Digests)))
	return stages.Result{Summary: summary}, stages.AppliedSlot.Put(ctx, job.Payloads, applied)
}

func TestAnAgentRunsAJob(t *testing.T) {
	var large bytes.Buffer
	for large.Len() < 3<<20 { // random, so that it is still above NATS' 1 MiB once compressed
		large.WriteString(rand.Text())
	}
	for name, text := range map[string]string{"small": "hello", "large": large.String()} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.startAgent(f.key, echo)
			job := f.newJob(text)
			result, err := f.apply(job)
			require.NoError(t, err)
			require.Equal(t, "7-abc fleets/apps main@sha1:123 [objects]", result.Summary, "the variables stay on the hub")
			applied, err := stages.AppliedSlot.Get(t.Context(), job.Payloads)
			require.NoError(t, err)
			require.True(t, applied.Actions[0].Object == text, "the text came back changed")
		})
	}
}

func TestARunWithNoAgentStaysOnTheHub(t *testing.T) {
	f := newFixture(t)
	job := f.newJob("")
	Slot.Clear(job.Payloads)
	direct := stages.Func(func(context.Context, *stages.Job) (stages.Result, error) {
		return stages.Result{Summary: "direct"}, nil
	})
	result, err := f.hub.Relay(stages.Apply, direct).Run(t.Context(), job)
	require.NoError(t, err)
	require.Equal(t, "direct", result.Summary)
}

func TestAnAgentReadsOnlyItsOwnKustomization(t *testing.T) {
	f := newFixture(t)
	f.startAgent(f.key, func(ctx context.Context, _ *stages.Job, hub client.Reader) (stages.Result, error) {
		other := client.ObjectKey{Namespace: "fleets", Name: "edge"}
		assert.ErrorIs(t, hub.Get(ctx, other, &corev1.Secret{}), errors.ErrUnsupported)
		var own api.Kustomization
		assert.NoError(t, hub.Get(ctx, other, &own))
		assert.NoError(t, f.cluster.Delete(ctx, &own))
		assert.True(t, apierrors.IsNotFound(hub.Get(ctx, other, &api.Kustomization{})))
		return stages.Result{Summary: own.Name}, nil
	})
	result, err := f.apply(f.newJob(""))
	require.NoError(t, err)
	require.Equal(t, "apps", result.Summary)
}

func TestAnAgentsErrorKeepsItsKind(t *testing.T) {
	refused := errors.New("refused")
	for name, test := range map[string]struct {
		err        error
		reason     string
		superseded bool
	}{
		"transient":         {err: refused},
		"a known reason":    {err: stages.Fail(meta.PruneFailedReason, refused), reason: meta.PruneFailedReason},
		"an unknown reason": {err: stages.Fail("no reason!", refused), reason: meta.ReconciliationFailedReason},
		"superseded":        {err: stages.ErrSuperseded, superseded: true},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.startAgent(f.key, func(ctx context.Context, job *stages.Job, hub client.Reader) (stages.Result, error) {
				result, err := echo(ctx, job, hub)
				assert.NoError(t, err)
				return result, test.err
			})
			job := f.newJob("")
			_, err := f.apply(job)
			require.ErrorContains(t, err, test.err.Error())
			require.Equal(t, test.superseded, errors.Is(err, stages.ErrSuperseded))
			var reason string
			if failure, ok := errors.AsType[*stages.Failure](err); ok {
				reason = failure.Reason
			}
			require.Equal(t, test.reason, reason)
			require.True(t, stages.AppliedSlot.IsSet(job.Payloads), "a partial apply is recorded")
		})
	}
}

func TestAnAgentThatLacksAStageSaysSo(t *testing.T) {
	f := newFixture(t)
	f.startAgent(f.key, echo)
	_, err := f.hub.Relay(stages.Health, nil).Run(t.Context(), f.newJob(""))
	require.EqualError(t, err, "the agent has no stage health: upgrade it")
}

func TestTheHubMasksWhatAnAgentReports(t *testing.T) {
	f := newFixture(t)
	logs := f.startAgent(f.key, returning(stages.Result{Summary: "set " + password}, errors.New("invalid value "+password)))
	result, err := f.apply(f.newJob(password))
	require.EqualError(t, err, "invalid value ***")
	require.Equal(t, "set ***", result.Summary)

	awaitLog(t, logs, "finished a job")
	for _, entry := range logs.All() {
		require.NotContains(t, fmt.Sprint(entry.Message, entry.ContextMap()), password)
	}
}

func awaitLog(t *testing.T, logs *observer.ObservedLogs, text string) {
	t.Helper()
	require.Eventually(t, func() bool { return logs.FilterMessageSnippet(text).Len() > 0 }, time.Minute, time.Millisecond)
}

func TestAnAgentWithAnotherKeyGetsNoJob(t *testing.T) {
	f := newFixture(t)
	logs := f.startAgent(bytes.Repeat([]byte("x"), keySize), func(context.Context, *stages.Job, client.Reader) (stages.Result, error) {
		t.Error("the agent ran the job")
		return stages.Result{}, nil
	})
	f.hub.timeout = 50 * time.Millisecond
	for logs.FilterMessageSnippet("the hub has another key").Len() == 0 { // an offer is lost until the agent listens
		_, err := f.apply(f.newJob(""))
		require.ErrorIs(t, err, errSilent)
	}
}

func TestAMissingKeyFailsTheRun(t *testing.T) {
	f := newFixture(t)
	f.address.Secret = "absent"
	_, err := f.apply(f.newJob(""))
	require.ErrorIs(t, err, ErrNoKey)
	require.ErrorAs(t, err, new(*stages.Failure))
}

func TestPing(t *testing.T) {
	f := newFixture(t)
	impatient := NewHub(f.bus, f.cluster)
	impatient.timeout = time.Millisecond
	require.ErrorIs(t, impatient.Ping(t.Context(), f.address), errSilent)

	f.startAgent(f.key, echo)
	require.NoError(t, f.hub.Ping(t.Context(), f.address))
}

func TestTheHubGivesUpOnAnAgentThatFallsSilent(t *testing.T) {
	f := newFixture(t)
	sealer, err := newSeal(f.address, f.key)
	require.NoError(t, err)
	claimed := make(chan struct{}, 1)
	stop, err := f.bus.Line().Listen(f.address.offers(), func(sealed []byte) {
		offered, err := unpack[offer](sealer, "", sealed)
		assert.NoError(t, err)
		hub := &hubClient{line: f.bus.Line(), seal: sealer, subject: f.address.Outbound() + "." + offered.Ticket, ticket: offered.Ticket}
		if response, _ := hub.call(t.Context(), request{Verb: verbClaim}); response.Job != nil {
			trySend(claimed, struct{}{})
		}
	})
	require.NoError(t, err)
	defer stop()
	f.hub.timeout = 50 * time.Millisecond
	for len(claimed) == 0 { // on a slow machine the hub may give up before the claim
		_, err := f.apply(f.newJob(""))
		require.ErrorIs(t, err, errSilent)
	}
}

func TestAnAgentStopsAJobThatTheHubHasAbandoned(t *testing.T) {
	f := newFixture(t)
	ctx, abandon := context.WithCancel(t.Context())
	logs := f.startAgent(f.key, func(ctx context.Context, _ *stages.Job, _ client.Reader) (stages.Result, error) {
		abandon()
		<-ctx.Done()
		return stages.Result{}, ctx.Err()
	})
	_, err := f.hub.Relay(stages.Apply, nil).Run(ctx, f.newJob(""))
	require.ErrorIs(t, err, context.Canceled)
	awaitLog(t, logs, "gave up a job")
}
