// Package replaycases records renders in this process, and replays them with the
// sluice binary in another, when their inputs are gone.
package replaycases

import (
	"bytes"
	"cmp"
	"crypto/ed25519"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/internal/history/audit"
	"github.com/sluice-gitops/sluice/internal/history/replay"
	"github.com/sluice-gitops/sluice/internal/preview"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/test/kit/program"
	"github.com/sluice-gitops/sluice/test/kit/rendertest"
	"github.com/sluice-gitops/sluice/test/kit/suite"
	"github.com/sluice-gitops/sluice/test/kit/treegen"
)

var casesDir = flag.String("cases", "", "in place of generated trees, use the cases in `DIR`: SET/NAME/case.json, and the lines of SET.jsonl")

const generatedTrees = 20

// A renderCase is a repository, in a folder or inline.
type renderCase struct {
	Name    string
	Entry   string
	Sources map[string]string
	Flags   []string
	Files   treegen.Tree
	dir     string
}

func loadCases(t *testing.T) (cases []renderCase) {
	if *casesDir == "" {
		for seed := range generatedTrees {
			cases = append(cases, renderCase{Name: strconv.Itoa(seed), Entry: treegen.Entry, Files: treegen.Generate(uint64(seed))})
		}
		return cases
	}
	folders, _ := filepath.Glob(filepath.Join(*casesDir, "*", "*", "case.json"))
	lists, _ := filepath.Glob(filepath.Join(*casesDir, "*.jsonl"))
	for _, file := range append(folders, lists...) {
		content, err := os.ReadFile(file)
		require.NoError(t, err)
		for decoder := json.NewDecoder(bytes.NewReader(content)); decoder.More(); {
			var c renderCase
			require.NoError(t, decoder.Decode(&c), file)
			if c.Files == nil {
				c.Name, c.dir = file, filepath.Dir(file)
			}
			cases = append(cases, c)
		}
	}
	return cases
}

// record renders c, and deletes its files.
func (c renderCase) record(t *testing.T, recorder *rendertest.Recorder) {
	require.Empty(t, c.Flags, "%s has flags, which this test must learn", c.Name)
	root := t.TempDir()
	require.NoError(t, c.Files.Write(root))
	if c.dir != "" {
		require.NoError(t, os.CopyFS(root, os.DirFS(c.dir)))
	}
	options := preview.Options{Root: root, Path: cmp.Or(c.Entry, "clusters/test"), Offline: true, Folders: map[string]string{}}
	for source, folder := range c.Sources {
		options.Folders[source] = filepath.Join(root, folder)
	}
	_, err := recorder.Render(t.Context(), options)
	require.NoError(t, err, c.Name)
	require.NoError(t, os.RemoveAll(root))
}

func TestReplayIsByteExactElsewhere(t *testing.T) {
	suite.NeedsPrograms(t)
	cases, data, elsewhere := loadCases(t), filepath.Join(t.TempDir(), "data"), t.TempDir()
	recorder := rendertest.Record(t, data)
	// rendered has the case of each run that reached build.
	rendered, next, unbuilt := map[string]string{}, uint64(0), []string{}
	for _, c := range cases {
		c.record(t, recorder)
		before := len(rendered)
		for entry, err := range recorder.Log.Events(t.Context(), bus.Key{}, next) {
			require.NoError(t, err)
			if next = entry.Sequence + 1; entry.Stage == string(stages.Build) {
				rendered[entry.Run] = c.Name
			}
		}
		if len(rendered) == before {
			unbuilt = append(unbuilt, c.Name)
		}
	}
	require.Empty(t, unbuilt, "these cases have nothing to replay")
	recorder.Close()
	require.NoError(t, os.Rename(data, filepath.Join(elsewhere, "data")))
	binary, err := program.Build(t.Context(), t.TempDir())
	require.NoError(t, err)

	sluice := func(t *testing.T, result any, args ...string) error {
		var stderr bytes.Buffer
		command := exec.CommandContext(t.Context(), binary, append(args, "-o", "json")...)
		command.Dir, command.Env, command.Stderr = elsewhere, []string{"TZ=Asia/Tokyo"}, &stderr
		stdout, err := command.Output()
		require.NoError(t, json.Unmarshal(stdout, result), stderr.String())
		return err
	}
	replaysAll := func(t *testing.T, args ...string) {
		var replays struct{ Runs []replay.Result }
		err := sluice(t, &replays, append([]string{"replay", "--all"}, args...)...)
		same, failures := 0, 0
		for _, result := range replays.Runs {
			if name := rendered[result.Run]; name != "" {
				shown, _ := json.Marshal(result)
				require.Equal(t, replay.Same, result.Verdict, "%s: %s", name, shown)
				for _, stage := range result.Stages {
					require.Empty(t, stage.Changed, "%s: %s", name, shown)
				}
				if same++; result.Stages[len(result.Stages)-1].Error != "" {
					failures++
				}
			}
		}
		require.NoError(t, err)
		require.Len(t, rendered, same)
		t.Logf("%d cases: %d runs replay byte for byte, %d of them to the same failure", len(cases), same, failures)
	}

	t.Run("from the store", func(t *testing.T) { replaysAll(t, "--data-dir", "data") })
	t.Run("from a bundle alone", func(t *testing.T) {
		writeSigningKey(t, filepath.Join(elsewhere, "signer.key"))
		var report audit.Report
		require.NoError(t, sluice(t, &report, "verify", "--data-dir", "data"), report.Problems)
		var exported struct{ KeyFile string }
		require.NoError(t, sluice(t, &exported, "export", "--all", "--data-dir", "data", "--to", "all.sluice", "--signing-key", "signer.key"))
		require.NoError(t, os.RemoveAll(filepath.Join(elsewhere, "data")))
		require.NoError(t, sluice(t, &report, "verify", "--bundle", "all.sluice"), report.Problems)
		replaysAll(t, "--bundle", "all.sluice", "--bundle-key", exported.KeyFile)
	})
}

func writeSigningKey(t *testing.T, path string) {
	_, key, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	der, err := x509.MarshalPKCS8PrivateKey(key)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}), 0o600))
}
