package plugins_test

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/sluice-gitops/sluice/api/plugin"
	"github.com/sluice-gitops/sluice/engine"
	"github.com/sluice-gitops/sluice/internal/preview"
	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/internal/provenance/diff"
	"github.com/sluice-gitops/sluice/internal/provenance/findings"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/fetch"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
	"github.com/sluice-gitops/sluice/stages/plugins"
	"github.com/sluice-gitops/sluice/test/kit/rendertest"
	"github.com/sluice-gitops/sluice/test/kit/treegen"
)

// The secrets of the tree: a Secret's data, a variable, and one too short to be recognized in other text.
const password, token, pin = "canary-password", "canary-token", "7q1"

type objects = []*unstructured.Unstructured

// stage is a plug-in that gets the ConfigMap "a", then the Secret "db".
func stage(name stages.Name, call func(objects) (plugin.Response, error)) plugins.Stage {
	return plugins.Stage{
		Plugin: stages.Plugin{Name: name, Timeout: time.Minute, Only: []string{"*/app"}},
		Call:   func(_ context.Context, request plugin.Request) (plugin.Response, error) { return call(request.Objects) },
	}
}

func editing(name stages.Name, edit func(objects) objects) plugins.Stage {
	return stage(name, func(given objects) (plugin.Response, error) { return plugin.Response{Objects: edit(given)}, nil })
}

func removing(name stages.Name, edit func(objects) objects) plugins.Stage {
	allowed := editing(name, edit)
	allowed.Removes = true
	return allowed
}

func render(t *testing.T, chain ...plugins.Stage) *findings.RunReport {
	t.Helper()
	options := preview.Options{Root: t.TempDir(), Path: "cluster"}
	require.NoError(t, treegen.Tree{
		"cluster/app.yaml":  rendertest.App("postBuild: {substituteFrom: [{kind: Secret, name: vars}]}"),
		"cluster/vars.yaml": "{apiVersion: v1, kind: Secret, metadata: {name: vars}, stringData: {token: " + token + ", pin: " + pin + "}}",
		"app/a.yaml":        "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\ndata:\n  url: https://${token}@db\n  pin: pin-${pin}\n  size: small",
		"app/b.yaml":        "{apiVersion: v1, kind: Secret, metadata: {name: db}, data: {password: " + encoded(password) + "}, stringData: {user: admin}}",
	}.Write(options.Root))
	workers := append(rendertest.Pure(), engine.Worker{Name: stages.Fetch, Stage: &fetch.Stage{Folders: true}})
	for _, one := range chain {
		workers, options.Plugins = append(workers, engine.Worker{Name: one.Name, Stage: one}), append(options.Plugins, one.Plugin)
	}
	previewer, err := preview.Start(t.Context(), workers)
	require.NoError(t, err)
	t.Cleanup(previewer.Close)
	runs, err := previewer.Render(t.Context(), options)
	require.NoError(t, err)
	report, err := findings.Explain(runs, findings.Options{})
	require.NoError(t, err)
	return report.Runs[1]
}

func encoded(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

func data(object *unstructured.Unstructured) map[string]any {
	fields, _ := object.Object["data"].(map[string]any)
	return fields
}

func configMap(name string, fields map[string]any) *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: map[string]any{"apiVersion": "v1", "kind": "ConfigMap", "metadata": map[string]any{"name": name}, "data": fields}}
}

// wantNoSecret searches all that the commands can show of a run, but for render's objects.
func wantNoSecret(t *testing.T, run *findings.RunReport) {
	t.Helper()
	shown := []any{run.Error, run.Findings, run.Plugins, diff.Compare(nil, []*provenance.Run{run.Run})}
	for _, object := range run.Run.Rendered() {
		lines, err := object.Blame()
		require.NoError(t, err)
		shown = append(shown, lines, object.History())
	}
	text, err := json.Marshal(shown)
	require.NoError(t, err)
	for _, secret := range []string{"canary", encoded(password), "pin-" + pin} {
		require.NotContains(t, string(text), secret)
	}
}

func TestTheRecordFollowsObjectsThroughAChain(t *testing.T) {
	run := render(t,
		editing("first", func(given objects) objects {
			given[0].SetName("renamed")
			given[0].SetLabels(nil)
			return append(given, configMap("added", map[string]any{"count": 3, "list": []string{"x"}}))
		}),
		stage("idle", func(given objects) (plugin.Response, error) {
			data(given[0])["size"] = "not returned"
			return plugin.Response{Findings: []plugin.Finding{{Message: "m", Object: "ConfigMap/renamed", Field: "/data/size/below"}}}, nil
		}),
		removing("last", func(given objects) objects {
			data(given[2])["count"] = 4
			return objects{given[2], given[0], configMap("more", nil)}
		}))
	require.Empty(t, run.Error)
	var names []string
	for _, object := range run.Run.Rendered() {
		final, err := kubeobj.DocumentOf(object.Final)
		require.NoError(t, err)
		require.Equal(t, final, object.Document())
		require.Equal(t, "app", object.Final.GetLabels()["kustomize.toolkit.fluxcd.io/name"])
		names = append(names, object.Name())
	}
	require.Equal(t, []string{"ConfigMap/added", "ConfigMap/renamed", "ConfigMap/more"}, names)
	added, renamed := run.Run.Rendered()[0], run.Run.Rendered()[1]
	require.Equal(t, "plug-in first", added.AuthorOf("/data/list").String())
	require.Equal(t, "plug-in last", added.AuthorOf("/data/count").String())
	require.Equal(t, "app/a.yaml:7", renamed.AuthorOf("/data/size").String())
	require.Equal(t, "app/a.yaml:7", run.Findings[0].At)
	require.Equal(t, "deleted by plug-in last", diff.WhyGone(run.Run, "Secret/db", ""))
}

func TestSecretsDataIsWithheldAndPutBack(t *testing.T) {
	var seen []byte
	run := render(t, editing("copy", func(given objects) objects {
		seen, _ = json.Marshal(given[1])
		twin := given[1].DeepCopy()
		twin.SetNamespace("other")
		return append(given, twin)
	}))
	require.NotRegexp(t, encoded(password)+"|admin", string(seen))
	require.Len(t, run.Objects, 3)
	for _, secret := range run.Objects[1:] {
		require.Equal(t, encoded(password), data(secret)["password"])
		require.Equal(t, map[string]any{"user": "admin"}, secret.Object["stringData"])
	}
	wantNoSecret(t, run)
}

func TestSecretsStayMaskedWhereverAPluginPutsThem(t *testing.T) {
	spread := stage("spread", func(given objects) (plugin.Response, error) {
		fields := data(given[0])
		said := fmt.Sprint(fields["url"], " ", data(given[1]), " ", password, " canary-made")
		fields["copy"], fields["pins"], fields[token], fields["password"] = fields["url"], fields["pin"], "key", "is "+password
		fields["url"], fields["pin"] = "gone", fmt.Sprint(fields["pin"], "-longer")
		made := configMap("made", map[string]any{"key": encoded("canary-made")})
		made.SetKind("Secret")
		return plugin.Response{
			Objects:  append(given, configMap("for-"+token, map[string]any{"password": data(given[1])["password"], "plain": "visible"}), made),
			Findings: []plugin.Finding{{Message: said, Fix: said, Code: token, Object: "ConfigMap/for-" + token, Field: "/data/" + token}},
		}, nil
	})
	spread.Secrets = true
	run := render(t, spread)
	require.Equal(t, encoded(password), data(run.Objects[2])["password"])
	require.Contains(t, run.Findings[0].Message, "https://***@db")
	require.Contains(t, diff.Creation(run.Run.Rendered()[2]).Diff, "plain: visible")
	wantNoSecret(t, run)
}

func TestAFaultFailsTheRunByName(t *testing.T) {
	responds := func(response plugin.Response) plugins.Stage {
		return stage("p", func(objects) (plugin.Response, error) { return response, nil })
	}
	stuck := stage("p", func(objects) (plugin.Response, error) { <-t.Context().Done(); return plugin.Response{}, nil })
	stuck.Timeout = time.Millisecond
	for want, faulty := range map[string]plugins.Stage{
		"refused the run: not with ***":       responds(plugin.Response{Refusal: "not with " + password, Objects: objects{}}),
		"failed: it returned no objects":      responds(plugin.Response{Objects: objects{}}),
		"needs an apiVersion, a kind":         responds(plugin.Response{Objects: objects{nil}}),
		"its finding 0 has no message":        responds(plugin.Response{Findings: []plugin.Finding{{}}}),
		"must be a JSON pointer":              responds(plugin.Response{Findings: []plugin.Finding{{Message: "m", Field: "spec"}}}),
		"must be lower-case words":            responds(plugin.Response{Findings: []plugin.Finding{{Message: "m", Code: "a--b"}}}),
		"failed: it timed out after 1ms":      stuck,
		"failed: it panicked: ***":            stage("p", func(objects) (plugin.Response, error) { panic(token) }),
		"failed: it returned Secret/db twice": editing("p", func(given objects) objects { return append(given, given[1]) }),
		"its response lacks Secret/db, which": editing("p", func(given objects) objects { return given[:1] }),
		"its response lacks ConfigMap/a and 1 more, which": editing("p", func(objects) objects {
			return objects{configMap("in-its-place", nil)}
		}),
		"xx***…": stage("p", func(objects) (plugin.Response, error) {
			return plugin.Response{}, errors.New(strings.Repeat("x", 4093) + token + " and more")
		}),
		"a value of Secret/db that it may not read": editing("p", func(given objects) objects {
			given[1].Object["stringData"] = data(given[1])
			return given
		}),
		"its object 0, ConfigMap/a: .metadata.labels": editing("p", func(given objects) objects {
			given[0].Object["metadata"] = map[string]any{"name": "a", "labels": map[string]any{"number": 1}}
			return given
		}),
	} {
		t.Run(want, func(t *testing.T) {
			run := render(t, faulty, stage("next", func(objects) (plugin.Response, error) { return plugin.Response{}, nil }))
			require.Regexp(t, "^plug-in p ", run.Error)
			require.Contains(t, run.Error, want)
			require.Equal(t, []provenance.Plugin{{Name: "p", Verdict: provenance.Failed, Objects: []string{}, Changes: []provenance.Change{}}}, run.Plugins)
			wantNoSecret(t, run)
		})
	}
}

func TestFindingsAreBounded(t *testing.T) {
	run := render(t, stage("p", func(objects) (response plugin.Response, err error) {
		for i := range 1500 {
			response.Findings = append(response.Findings, plugin.Finding{Message: fmt.Sprint(i), Note: i < 1499})
		}
		return response, nil
	}))
	require.Len(t, run.Findings, 1001)
	warnings := slices.DeleteFunc(run.Findings, func(finding findings.Finding) bool { return finding.Severity == stages.Note })
	require.Equal(t, "plug-in p: 500 more findings are left out", warnings[0].Message)
}

func TestAWorkerWithAnotherConfigurationIsNotAsked(t *testing.T) {
	stale := stage("p", func(objects) (plugin.Response, error) { return plugin.Response{}, errors.New("asked") })
	stale.Digest, stale.Timeout = "old", time.Millisecond
	recorder := rendertest.Record(t, t.TempDir())
	job := &stages.Job{Payloads: recorder.NewPayloads()}
	require.NoError(t, stages.SpecSlot.Put(t.Context(), job.Payloads, stages.Spec{Plugins: stages.Plugins{{Name: "p", Digest: "new"}}}))
	_, err := stale.Run(t.Context(), job)
	require.ErrorContains(t, err, "plug-in p failed: its worker has another configuration")
}
