package audit_test

import (
	"archive/zip"
	"bytes"
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/internal/history/audit"
	"github.com/sluice-gitops/sluice/internal/history/bundle"
)

// FuzzAForgedBundle signs whatever it makes of a real bundle's manifest and last event, as anyone can with a key of their own.
func FuzzAForgedBundle(f *testing.F) {
	original, err := zip.OpenReader("../../../test/format1/testdata/runs.sluice")
	require.NoError(f, err)
	f.Cleanup(func() { require.NoError(f, original.Close()) })
	read := func(name string) []byte {
		content, err := fs.ReadFile(original, name)
		require.NoError(f, err)
		return content
	}
	var manifest bundle.Manifest
	require.NoError(f, json.Unmarshal(read("manifest.json"), &manifest))
	key := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	manifest.Signer = key[ed25519.SeedSize:]
	events := manifest.Chains[0].Events
	last := events[len(events)-1]
	lastName := fmt.Sprintf("events/%d.json", last.Sequence)
	seed, err := json.Marshal(manifest)
	require.NoError(f, err)
	f.Add(string(seed), read(lastName))

	f.Fuzz(func(t *testing.T, manifest string, event []byte) {
		listed := []byte(strings.ReplaceAll(manifest, last.Digest, fmt.Sprintf("sha256:%x", sha256.Sum256(event))))
		forged := map[string][]byte{"manifest.json": listed, "manifest.sig": ed25519.Sign(key, listed), lastName: event}
		path := filepath.Join(t.TempDir(), "forged.sluice")
		require.NoError(t, os.WriteFile(path, repack(t, &original.Reader, forged), 0o600))
		reader, err := bundle.Open(path, bundle.Options{})
		if err != nil {
			require.NotEqual(t, string(seed), manifest, "%v", err)
			return
		}
		defer reader.Close()
		report, err := audit.VerifyBundle(t.Context(), reader, audit.Heads{})
		require.NoError(t, err)
		if _, err := reader.ReadRuns(); len(report.Problems) == 0 {
			require.NoError(t, err, "replay cannot read what verify has passed")
		}
	})
}

func repack(t *testing.T, original *zip.Reader, replaced map[string][]byte) []byte {
	var packed bytes.Buffer
	archive := zip.NewWriter(&packed)
	for _, file := range original.File {
		content, isReplaced := replaced[file.Name]
		if !isReplaced {
			require.NoError(t, archive.Copy(file))
			continue
		}
		entry, err := archive.CreateHeader(&zip.FileHeader{Name: file.Name})
		require.NoError(t, err)
		_, err = entry.Write(content)
		require.NoError(t, err)
	}
	require.NoError(t, archive.Close())
	return packed.Bytes()
}
