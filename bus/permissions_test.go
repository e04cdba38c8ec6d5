package bus_test

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/test/kit/natscluster"
	"github.com/sluice-gitops/sluice/test/kit/suite"
)

// secured is the cluster of deploy/nats/permissions.conf. test/e2e shows each role at its work.
type secured struct {
	*natscluster.Secure
	hub *bus.Bus
}

func TestPermissions(t *testing.T) {
	suite.NeedsPrograms(t)
	t.Parallel()
	cluster, err := natscluster.StartSecure(t.Context(), t.TempDir())
	require.NoError(t, err)
	t.Cleanup(cluster.Close)
	s := secured{cluster, connect(t, cluster.URL(), bus.WithAccess(cluster.Access(natscluster.Watcher)))}
	appendFirst(t, s.hub, named("app"), "event")
	require.NoError(t, s.hub.CreatePayload(t.Context(), "name", []byte("payload")))

	t.Run("what each user is refused", s.refusals)
	t.Run("a reader reads, and cannot write", s.reader)
	t.Run("an agent reaches the hub", s.agent)
	t.Run("a plug-in gets its own jobs, and nothing else", s.plugin)
	t.Run("a client that is not let in is told why", s.strangers)
}

// login returns a plain connection, and what the server refuses it.
func (s secured) login(t *testing.T, user natscluster.User) (*nats.Conn, <-chan error) {
	t.Helper()
	access, refused := s.Access(user), make(chan error, 100)
	conn, err := nats.Connect(s.URL(), nats.RootCAs(access.CAFile), nats.ClientCert(access.CertFile, access.KeyFile),
		nats.UserInfo(access.User, access.Password), nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { refused <- err }))
	require.NoError(t, err)
	t.Cleanup(conn.Close)
	return conn, refused
}

func (s secured) refusals(t *testing.T) {
	const start, outcome = "sluice.run.local.Kustomization.team.app.start.fetch", "sluice.run.local.Kustomization.team.app.fetch.build"
	drops := []string{"$JS.API.STREAM.DELETE.SLUICE_EVENTS", "$JS.API.STREAM.PURGE.SLUICE_EVENTS", "$JS.API.STREAM.MSG.DELETE.SLUICE_EVENTS", "$JS.API.STREAM.PURGE.KV_sluice-payloads"}
	writes := append([]string{
		start, outcome, "sluice.index.cursor", "$KV.sluice-payloads.name", "$KV.sluice-jobs.name", "$O.sluice-large.C.name", "sluice.agent.fleets.other.offers",
		"$JS.API.CONSUMER.CREATE.SLUICE_EVENTS.mine", "$JS.API.CONSUMER.MSG.NEXT.SLUICE_EVENTS.stage-apply", "$JS.API.STREAM.CREATE.MIRROR",
	}, drops...)
	reads := []string{"$JS.API.STREAM.MSG.GET.SLUICE_EVENTS", "$JS.API.STREAM.MSG.GET.KV_sluice-payloads", "$JS.API.DIRECT.GET.KV_sluice-payloads", "$JS.API.DIRECT.GET.OBJ_sluice-large"}
	for user, denied := range map[natscluster.User]struct{ publish, subscribe []string }{
		natscluster.Watcher: {drops[:1], []string{"_INBOX.admin.>"}},
		natscluster.Worker:  {append([]string{start, "sluice.run.local.Kustomization.team.app.gate.apply", "sluice.index.cursor"}, drops...), []string{"_INBOX.watcher.>"}},
		natscluster.Reader:  {writes, []string{"_INBOX.worker.>", "sluice.plugin.example.jobs", "sluice.agent.fleets.edge.offers"}},
		natscluster.Agent: {
			slices.Concat(writes, reads, []string{"sluice.hub.fleets.other.ticket"}),
			[]string{"sluice.agent.fleets.other.>", "sluice.agent.fleets.*.offers", "sluice.hub.fleets.other.>", "sluice.run.>", "$KV.sluice-payloads.>", "_INBOX.>", ">"},
		},
	} {
		conn, refused := s.login(t, user)
		wantRefusal := func(subject string, err error) {
			require.NoError(t, err)
			require.NoError(t, conn.Flush()) // the server has judged it by now
			require.ErrorIs(t, conn.LastError(), nats.ErrPermissionViolation, "%s, %s", user, subject)
			require.ErrorContains(t, conn.LastError(), strings.TrimPrefix(subject, "$JS.API.")+`"`, user)
			<-refused
		}
		for _, subject := range denied.publish {
			wantRefusal(subject, conn.Publish(subject, nil))
		}
		for _, subject := range denied.subscribe {
			_, err := conn.SubscribeSync(subject)
			wantRefusal(subject, err)
		}
	}
}

func (s secured) reader(t *testing.T) {
	conn, _ := s.login(t, natscluster.Reader)
	require.NoError(t, conn.PublishRequest("$JS.API.STREAM.INFO.SLUICE_EVENTS", "$KV.sluice-payloads.name", nil))
	require.NoError(t, conn.Flush())

	reader := connect(t, s.URL(), bus.WithAccess(s.Access(natscluster.Reader)))
	followed := make(chan string, 1)
	stop, err := reader.Follow(t.Context(), bus.Subject(named("next"), "", ""), func(event bus.Message) { followed <- string(event.Data) })
	require.NoError(t, err)
	defer stop()
	appendFirst(t, s.hub, named("next"), "followed")
	require.Equal(t, "followed", <-followed)

	require.ErrorIs(t, reader.PutPayload(t.Context(), "name", []byte("forged")), bus.ErrForbidden)
	entry, err := reader.Payload(t.Context(), "name")
	require.NoError(t, err)
	require.Equal(t, "payload", string(entry.Data), "neither by a write, nor by the answer to a question")
}

// eventually repeats a step that fails until a subscription has reached the other nodes.
func eventually(t *testing.T, step func(context.Context) error) {
	t.Helper()
	require.EventuallyWithT(t, func(attempt *assert.CollectT) {
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
		defer cancel()
		assert.NoError(attempt, step(ctx))
	}, time.Minute, 10*time.Millisecond)
}

func (s secured) agent(t *testing.T) {
	worker := connect(t, s.URL(), bus.WithAccess(s.Access(natscluster.Worker)))
	agent, err := bus.Dial(s.URL(), "sluice.agent.fleets.edge.inbox", bus.WithAccess(s.Access(natscluster.Agent)))
	require.NoError(t, err)
	defer agent.Close()
	answering(t, worker.Line(), "sluice.hub.fleets.edge.ticket", twice)
	var reply []byte
	eventually(t, func(ctx context.Context) (err error) {
		reply, err = agent.Call(ctx, "sluice.hub.fleets.edge.ticket", []byte("job"), time.Minute)
		return err
	})
	require.Equal(t, "jobjob", string(reply))
}

func (s secured) plugin(t *testing.T) {
	conn, _ := s.login(t, natscluster.Plugin)
	_, err := conn.QueueSubscribe("sluice.plugin.example.jobs", "example", func(offer *nats.Msg) {
		job := string(offer.Data)
		if request, err := conn.Request(job+".read", []byte("0"), time.Minute); assert.NoError(t, err) {
			assert.NoError(t, errors.Join(conn.Publish(job+".write", append(request.Data, '!')), conn.Publish(job+".write", nil)))
		}
	})
	require.NoError(t, err)
	eavesdropper, _ := s.login(t, natscluster.Plugin)
	overheard, err := eavesdropper.SubscribeSync("sluice.run.>")
	require.NoError(t, errors.Join(err, eavesdropper.Flush()))
	appendFirst(t, s.hub, named("unheard"), "event")

	worker := connect(t, s.URL(), bus.WithAccess(s.Access(natscluster.Worker)))
	reply, err := worker.Line().OfferJob(t.Context(), "sluice.plugin.example", []byte("objects"), 100)
	require.NoError(t, err)
	require.Equal(t, "objects!", string(reply))

	js, err := jetstream.New(eavesdropper)
	require.NoError(t, err)
	_, err = js.Stream(t.Context(), "SLUICE_EVENTS")
	require.ErrorIs(t, err, jetstream.ErrJetStreamNotEnabledForAccount)
	pending, _, err := overheard.Pending()
	require.NoError(t, err)
	require.Zero(t, pending)
	_, err = eavesdropper.Request("sluice.plugin.other.job.id.read", []byte("0"), time.Minute)
	require.ErrorIs(t, err, nats.ErrNoResponders)
}

func (s secured) strangers(t *testing.T) {
	secret := rand.Text()
	junk := filepath.Join(t.TempDir(), "junk")
	require.NoError(t, os.WriteFile(junk, []byte(secret), 0o600))
	for _, test := range []struct {
		want  string
		spoil func(*bus.Access)
	}{
		{"Authorization Violation", func(a *bus.Access) { a.Password = secret }},
		{"unknown authority", func(a *bus.Access) { a.CAFile = "" }},
		{"certificate required", func(a *bus.Access) { a.CertFile = "" }},
		{junk, func(a *bus.Access) { a.CAFile = junk }},
		{junk, func(a *bus.Access) { a.KeyFile = junk }},
		{junk, func(a *bus.Access) { a.CredsFile = junk }},
	} {
		access := s.Access(natscluster.Worker)
		test.spoil(&access)
		_, err := bus.Connect(t.Context(), s.URL(), bus.WithAccess(access), bus.Waiting())
		require.ErrorContains(t, err, test.want)
		require.NotContains(t, err.Error(), secret)
		require.NotContains(t, err.Error(), access.Password)
	}
}
