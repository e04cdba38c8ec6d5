package history_test

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/internal/history"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/build"
	"github.com/sluice-gitops/sluice/stages/fetch"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
	"github.com/sluice-gitops/sluice/stages/namespace"
	"github.com/sluice-gitops/sluice/stages/patch"
	"github.com/sluice-gitops/sluice/stages/postbuild"
	"github.com/sluice-gitops/sluice/store"
)

var newYear = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

// world is a store on a NATS server whose answers can be counted. Its runs have
// real renders, a stand-in for the cluster, and a day between them.
type world struct {
	*history.History
	t       *testing.T
	server  *server.Server
	js      jetstream.JetStream
	bus     *bus.Bus
	log     *store.Log
	content *store.Payloads
	now     time.Time

	renders map[string]map[string]string
	// clusters has each owner's applied objects, as JSON by name.
	clusters map[bus.Key]map[string]string
}

func newWorld(t *testing.T) *world {
	t.Parallel()
	embedded, err := server.NewServer(&server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, JetStream: true, StoreDir: t.TempDir(), NoSigs: true})
	require.NoError(t, err)
	embedded.Start()
	t.Cleanup(func() { embedded.Shutdown(); embedded.WaitForShutdown() })
	require.True(t, embedded.ReadyForConnections(time.Minute))
	conn, err := nats.Connect(embedded.ClientURL())
	require.NoError(t, err)
	t.Cleanup(conn.Close)
	w := &world{t: t, server: embedded, now: newYear, renders: map[string]map[string]string{}, clusters: map[bus.Key]map[string]string{}}
	w.js, err = jetstream.New(conn)
	require.NoError(t, err)
	w.connect()
	key, err := store.RandomKey()
	require.NoError(t, err)
	w.content, err = store.OpenPayloads(t.Context(), w.bus, key)
	require.NoError(t, err)
	w.History = w.another()
	return w
}

func (w *world) connect() {
	var err error
	w.bus, err = bus.Connect(w.t.Context(), w.server.ClientURL())
	require.NoError(w.t, err)
	w.t.Cleanup(w.bus.Close)
	w.log = store.NewLog(w.bus)
}

// another returns a history that has read nothing, as a new process has.
func (w *world) another() *history.History { return history.New(w.bus, w.content) }

// reads counts the messages that the server sends while work is done.
func (w *world) reads(work func()) int {
	before, err := w.server.Varz(nil)
	require.NoError(w.t, err)
	sent := before.OutMsgs
	work()
	after, err := w.server.Varz(nil)
	require.NoError(w.t, err)
	return int(after.OutMsgs - sent)
}

func (w *world) stream(name string) jetstream.Stream {
	stream, err := w.js.Stream(w.t.Context(), name)
	require.NoError(w.t, err)
	return stream
}

func owner(name string) bus.Key {
	cluster, name, _ := strings.Cut(name, ":")
	return bus.Key{Cluster: cluster, Kind: "Kustomization", Namespace: "team", Name: name}
}

type files map[string]string

// configMaps returns a file for each "name=value".
func configMaps(pairs ...string) files {
	content := files{}
	for _, pair := range pairs {
		name, value, _ := strings.Cut(pair, "=")
		content[name+".yaml"] = fmt.Sprintf("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: %s, namespace: team}\ndata:\n  value: %q\n", name, value)
	}
	return content
}

func commit(content files) string {
	return fmt.Sprintf("main@sha1:%.20x", sha256.Sum256(fmt.Append(nil, content)))
}

// plan is a run to record.
type plan struct {
	owner bus.Key
	files files
	// stopsAt is "gate" for a run that is superseded there, or the object that apply fails at.
	stopsAt string
	// holds keeps what is no longer rendered in the inventory.
	holds bool
	gap   *store.Gap
	// edit changes the payloads after the render.
	edit func(payloads map[string]string)
}

func (w *world) render(key bus.Key, content files) map[string]string {
	id := key.Name + commit(content)
	if w.renders[id] != nil {
		return maps.Clone(w.renders[id])
	}
	ctx, dir := w.t.Context(), w.t.TempDir()
	for name, text := range content {
		require.NoError(w.t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	var spec stages.Spec
	require.NoError(w.t, yaml.Unmarshal([]byte("postBuild: {substituteFrom: [{kind: Secret, name: a}]}"), &spec.Kustomization))
	job := &stages.Job{Namespace: key.Namespace, Name: key.Name, Payloads: stages.NewPayloads(w.content, nil)}
	require.NoError(w.t, errors.Join(
		stages.SourceSlot.Put(ctx, job.Payloads, sourcespec.Source{Folder: &sourcespec.Folder{Path: dir}}),
		stages.SpecSlot.Put(ctx, job.Payloads, spec),
		stages.VariablesSlot.Put(ctx, job.Payloads, stages.Variables{Values: map[string]stages.Variable{"hush": {Value: "hushed-up", From: "Secret/a", Secret: true}}}),
	))
	for _, stage := range []stages.Stage{&fetch.Stage{Folders: true}, build.Stage{}, patch.Stage{}, namespace.Stage{}, postbuild.Stage{}} {
		_, err := stage.Run(ctx, job)
		require.NoError(w.t, err)
	}
	w.renders[id] = job.Payloads.Digests
	return maps.Clone(w.renders[id])
}

// apply does to the stand-in cluster what the stage would.
func (w *world) apply(ctx context.Context, p plan, payloads *stages.Payloads) store.Outcome {
	objects, err := stages.ObjectsSlot.Get(ctx, payloads)
	if p.files != nil {
		require.NoError(w.t, err)
	}
	if w.clusters[p.owner] == nil {
		w.clusters[p.owner] = map[string]string{}
	}
	cluster, outcome, applied := w.clusters[p.owner], store.Succeeded, stages.Applied{Inventory: objects.Inventory()}
	stale := maps.Clone(cluster)
	for _, object := range objects {
		name, action := kubeobj.NameOf(object), "configured"
		if delete(stale, name); object.GetName() == p.stopsAt || outcome == store.Failed {
			outcome = store.Failed
			continue
		}
		encoded, _ := json.Marshal(object)
		if before, exists := cluster[name]; !exists {
			action = "created"
		} else if before == string(encoded) {
			action = "unchanged"
		}
		cluster[name], applied.Actions = string(encoded), append(applied.Actions, stages.ObjectAction{Object: name, Action: action})
	}
	for _, name := range slices.Sorted(maps.Keys(stale)) {
		if outcome == store.Failed || p.holds {
			var kept kubeobj.Objects
			require.NoError(w.t, json.Unmarshal([]byte("["+stale[name]+"]"), &kept))
			applied.Inventory = append(applied.Inventory, kept.Inventory()...)
			continue
		}
		delete(cluster, name)
		applied.Actions = append(applied.Actions, stages.ObjectAction{Object: name, Action: "deleted"})
	}
	require.NoError(w.t, stages.AppliedSlot.Put(ctx, payloads, applied))
	return outcome
}

// record appends a run. One with no files is that of a deleted Kustomization.
func (w *world) record(p plan) store.Run {
	ctx, payloads := w.t.Context(), stages.NewPayloads(w.content, nil)
	event := store.Event{Object: p.owner, Route: []string{"gate", "apply"}, Stage: store.Start, Next: "gate", Outcome: store.Succeeded, Time: w.now, Gap: p.gap}
	if w.now = w.now.AddDate(0, 0, 1); p.files != nil {
		event.Revision, payloads.Digests = commit(p.files), w.render(p.owner, p.files)
	}
	if p.edit != nil {
		p.edit(payloads.Digests)
	}
	head, err := w.log.Head(ctx, p.owner)
	require.NoError(w.t, err)
	var run store.Run
	add := func(stage, next string, outcome store.Outcome) {
		event.Stage, event.Next, event.Outcome, event.Payloads = stage, next, outcome, payloads.Digests
		head, err = w.log.Append(ctx, head, event)
		require.NoError(w.t, err)
		event.Gap = nil
		run, event.Run = append(run, head), head.Run
	}
	if add(store.Start, "gate", store.Succeeded); p.stopsAt == "gate" {
		add("gate", store.End, store.Superseded)
	} else {
		add("gate", "apply", store.Succeeded)
		add("apply", store.End, w.apply(ctx, p, payloads))
	}
	return run
}

func (w *world) run(name string, content files) store.Run {
	return w.record(plan{owner: owner(name), files: content})
}

func (w *world) all() history.Window {
	window, err := w.Advance(w.t.Context(), history.Window{})
	require.NoError(w.t, err)
	return window
}

// changes returns a line for each change: its day, what happened, and its fields.
func (w *world) changes(q history.Query) (lines []string) {
	w.t.Helper()
	changes, err := w.Changes(w.t.Context(), q, w.all())
	require.NoError(w.t, err)
	for _, change := range changes {
		line := fmt.Sprint(change.Time.YearDay(), " ", change.Action, " ", strings.TrimPrefix(change.Object, "ConfigMap/team/"))
		for _, field := range change.Fields {
			line += fmt.Sprintf(" %s %v→%v (%s %s)", field.Field, field.From, field.To, field.By.At, field.By.Stage)
		}
		if !change.Applied {
			line += " rendered"
		}
		lines = append(lines, line)
	}
	return lines
}

// days returns the day of each run.
func (w *world) days(q history.Query) (days []int) {
	w.t.Helper()
	runs, err := w.Runs(w.t.Context(), q, w.all())
	require.NoError(w.t, err)
	for _, run := range runs {
		days = append(days, run.First().Time.YearDay())
	}
	return days
}

func day(number int) time.Time { return newYear.AddDate(0, 0, number-1) }
