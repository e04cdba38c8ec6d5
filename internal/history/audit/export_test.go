package audit_test

import (
	"archive/zip"
	"bytes"
	"crypto/ed25519"
	"encoding/base64"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"filippo.io/age"
	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/internal/history/audit"
	"github.com/sluice-gitops/sluice/internal/history/bundle"
	"github.com/sluice-gitops/sluice/internal/history/replay"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
	"github.com/sluice-gitops/sluice/store"
	"github.com/sluice-gitops/sluice/test/kit/rendertest"
	"github.com/sluice-gitops/sluice/test/kit/treegen"
)

const canary = "canary-9b20ee"

// export returns the bundle of runs as someone with no key opens it, and all its entries' bytes.
func export(t *testing.T, from audit.Store, runs ...store.Run) (*bundle.Reader, string) {
	t.Helper()
	_, key, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	identity, err := age.GenerateX25519Identity()
	require.NoError(t, err)
	chosen, err := from.Export(t.Context(), replay.New(from.Content, rendertest.Pure()), runs, false)
	require.NoError(t, err)
	var file, unpacked bytes.Buffer
	_, err = chosen.Write(t.Context(), &file, key, []*age.X25519Recipient{identity.Recipient()})
	require.NoError(t, err)
	archive, err := zip.NewReader(bytes.NewReader(file.Bytes()), int64(file.Len()))
	require.NoError(t, err)
	for _, entry := range archive.File {
		content, err := entry.Open()
		require.NoError(t, err)
		_, err = io.Copy(&unpacked, content)
		require.NoError(t, err)
	}
	path := filepath.Join(t.TempDir(), "runs.sluice")
	require.NoError(t, os.WriteFile(path, file.Bytes(), 0o600))
	reader, err := bundle.Open(path, bundle.Options{})
	require.NoError(t, err)
	t.Cleanup(reader.Close)
	report, err := audit.VerifyBundle(t.Context(), reader, audit.Heads{})
	require.NoError(t, err)
	require.Empty(t, report.Problems)
	return reader, unpacked.String()
}

func TestSecretsStaySealed(t *testing.T) {
	const (
		plain  = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}"
		secret = "{apiVersion: v1, kind: Secret, metadata: {name: b, namespace: flux-system}, stringData: {password: " + canary + "}}"
		patch  = "patches: [{target: {kind: Secret}, patch: '- {op: add, path: /data/a, value: " + canary + "}'}]"
	)
	recorder := rendertest.Record(t, t.TempDir())
	from := audit.Store{Bus: recorder.Bus, Content: recorder.Content}
	large := treegen.Tree{"app/a.yaml": plain}
	for i := range 2 * filetree.MaxPart {
		large[fmt.Sprint("other/", i)] = secret
	}
	for name, c := range map[string]struct {
		files treegen.Tree
		spec  string
		open  bool
	}{
		"a Secret":                            {files: treegen.Tree{"app/b.yaml": secret}},
		"one in a List":                       {files: treegen.Tree{"app/b.yaml": "{apiVersion: v1, kind: List, items: [" + secret + "]}"}},
		"one that is deleted":                 {files: treegen.Tree{"app/b.yaml": secret}, spec: "patches: [{patch: '{apiVersion: v1, kind: Secret, metadata: {name: b, namespace: flux-system}, $patch: delete}'}]"},
		"one that is broken":                  {files: treegen.Tree{"app/b.yaml": secret + "}"}},
		"a generated one":                     {files: treegen.Tree{"app/kustomization.yaml": "secretGenerator: [{name: b, envs: [b.env]}]", "app/b.env": "a=" + canary}},
		"an unused variable":                  {files: treegen.Tree{"cluster/b.yaml": secret, "app/a.yaml": plain}, spec: "postBuild: {substituteFrom: [{kind: Secret, name: b}]}"},
		"an unmatched patch":                  {files: treegen.Tree{"app/a.yaml": plain}, spec: patch},
		"a child's patch":                     {files: treegen.Tree{"app/child.yaml": strings.NewReplacer("name: app", "name: child", "./app", "./child").Replace(rendertest.App(patch))}},
		"a file that is not read is left out": {files: treegen.Tree{"app/a.yaml": plain, "other/b.yaml": secret}, open: true},
		"so are those of a tree in parts":     {files: large, open: true},
		"a reference needs no key":            {files: treegen.Tree{"app/a.yaml": "{apiVersion: x/v1, kind: Gateway, metadata: {name: a}, spec: {ref: {kind: Secret, name: b}}}"}, open: true},
	} {
		t.Run(name, func(t *testing.T) {
			run := recorder.App(t, c.files, c.spec)
			reader, unpacked := export(t, from, run)
			require.NotContains(t, unpacked, canary)
			require.NotContains(t, unpacked, base64.StdEncoding.EncodeToString([]byte(canary)))
			result, err := replay.New(reader, rendertest.Pure()).Replay(t.Context(), run)
			require.NoError(t, err)
			require.Equal(t, c.open, reader.Runs[0].Sealed == "")
			require.Equal(t, map[bool]replay.Verdict{true: replay.Same, false: replay.Unreadable}[c.open], result.Verdict)
		})
	}
}

func TestExportOfATrimmedChain(t *testing.T) {
	r := newRig(t)
	require.NoError(t, r.play("aafffqqqqqf"))
	r.trim(2)
	var runs []store.Run
	for run, err := range audit.Runs(t.Context(), r.Log, bus.Key{}) {
		require.NoError(t, err)
		runs = append(runs, run)
	}
	from := audit.Store{Bus: r.Bus, Content: r.Content}
	reader, _ := export(t, from, runs[0], runs[1], runs[len(runs)-1])
	require.Len(t, reader.Chains, 2, "the run before the checkpoint stands alone")
	require.Len(t, reader.Chains[1].Events, len(r.events())-len(runs[0]))

	require.NoError(t, r.Bus.DropEvent(t.Context(), runs[1][1].Sequence))
	_, err := from.Export(t.Context(), replay.New(r.Content, rendertest.Pure()), runs[1:], false)
	require.ErrorContains(t, err, "is broken: the event of the stage gate is gone")
}
