package e2e

import (
	"fmt"
	"net/http/httptest"
	"strings"
	"syscall"
	"testing"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/test/kit/chartrepo"
)

func TestNoCanaryEscapesFromARelease(t *testing.T) {
	t.Parallel()
	own, notifications := ownCluster(t), &tape{}
	receiver := httptest.NewServer(notifications)
	t.Cleanup(receiver.Close)
	own.run(t, "install")
	own.serve(t, "--helm", "--data-dir", own.dataDir, "--log-level", "debug", "--events-addr", receiver.URL)
	p := &planter{team: newTeam(t, own, files{"parent/release.yaml": helmRelease("substituted", "values: {key: 'no ${word}'}")}), canaries: canaries{}}
	p.serveCharts(shop("1.0.0", chartrepo.Files{
		"values.schema.json":   `{"properties": {"size": {"pattern": "^[0-9]+$"}}}`,
		"templates/fussy.yaml": `{{ with .Values.refuse }}{{ fail (print "refused " .) }}{{ end }}`,
		"templates/label.yaml": `{{ with .Values.label }}{apiVersion: v1, kind: ConfigMap, metadata: {name: labelled, labels: {a: {{ . }} }}}{{ end }}`,
		"templates/found.yaml": `{apiVersion: v1, kind: ConfigMap, metadata: {name: {{ .Release.Name }}-found}, data: {value: {{ (lookup "v1" "Secret" .Release.Namespace "found").data.value | b64dec }} }}`,
	}))
	p.secret("found", map[string]string{"value": p.on("a Secret that a template looks up")})
	p.secret("variables", map[string]string{"word": p.on("a parent's variable")})
	p.create(kustomization("parent", fromVariables))
	paths := []struct{ name, values, target, fails string }{
		{name: "document", values: "word: %s"},
		{name: "path", values: "%s", target: "word"},
		{name: "malformed", values: "word: *%s", fails: "ValuesError"},
		{name: "schema", values: "size: %s", fails: helmv2.InstallFailedReason},
		{name: "template", values: "refuse: %s", fails: helmv2.InstallFailedReason},
		{name: "server", values: "label: no %s", fails: helmv2.InstallFailedReason},
		{name: "key", values: "key: no %s", fails: helmv2.InstallFailedReason},
	}
	for _, path := range paths {
		p.secret(path.name, map[string]string{"values.yaml": fmt.Sprintf(path.values, p.on(path.name))})
		from := "kind: Secret, name: " + path.name
		if path.target != "" {
			from += ", targetPath: " + path.target
		}
		p.create(helmRelease(path.name, "valuesFrom: [{"+from+"}]", "driftDetection: {mode: enabled}"))
	}
	for _, path := range paths {
		if path.fails != "" {
			p.awaitReleaseFailure(path.name, path.fails, "")
		} else {
			p.awaitRelease(path.name, 1)
		}
	}
	p.awaitReleaseFailure("server", helmv2.InstallFailedReason, `Invalid value: "***"`)
	p.awaitReleaseFailure("substituted", helmv2.InstallFailedReason, "no ***")
	p.secret("document", map[string]string{"values.yaml": "word: " + p.on("a changed document")})
	p.awaitRelease("document", 2)
	p.patch(p.configMap("document"), "data: {value: drifted}")
	p.reconcileRelease("document")

	var configMaps corev1.ConfigMapList
	var releases api.HelmReleaseList
	var events corev1.EventList
	for _, list := range []client.ObjectList{&configMaps, &releases, &events} {
		must(t, p.Client.List(t.Context(), list, client.InNamespace(p.namespace)))
	}
	text := func(value any) []byte {
		encoded, err := yaml.Marshal(value)
		must(t, err)
		return encoded
	}
	require.ElementsMatch(t, []string{"a changed document", "path", "a Secret that a template looks up"}, p.in(text(configMaps)))
	p.wantNone(t, "an Event", text(events))
	search := func(args ...string) {
		output, _ := p.sluice.Run(t.Context(), append(args, "--data-dir", p.dataDir)...)
		require.NotRegexp(t, "--help|panic", output, "sluice %v", args)
		p.wantNone(t, fmt.Sprint("sluice ", args), []byte(output))
	}
	search("log", "--since", "1h", "-o", "json")
	search("log", "--since", "1h", "--changes", "-o", "json")
	for _, release := range releases.Items {
		p.wantNone(t, "a status", text(release.Status))
		run := release.Status.LastFinishedRun
		search("tree", "--run", run, "-o", "json")
		search("explain", "--run", run, "ConfigMap/"+release.Name, "-o", "json")
		search("blame", "--run", run, "ConfigMap/"+release.Name)
		if release.Name == "server" {
			search("blame", "--run", run, "ConfigMap/labelled")
			search("blame", "--run", run, "ConfigMap/server-found")
		}
	}
	p.searchAudit(t)
	p.wantNoneInStreams(t, own.dataDir)
	must(t, own.server.Stop(syscall.SIGTERM))
	p.wantNone(t, "serve's log", []byte(strings.Join(own.server.Log(), "\n")))
	own.server = nil
	p.wantNoneInFolder(t, own.dataDir)
	receiver.Close()
	require.Contains(t, string(notifications.bodies), "DriftCorrected")
	p.wantNone(t, "a notification", notifications.bodies)
}
