package bundle

import (
	"archive/zip"
	"bytes"
	"crypto/ed25519"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// rawEntry is an entry as a zip file declares it.
type rawEntry struct {
	name, content string
	size          uint64
}

func pack(t *testing.T, entries ...rawEntry) string {
	var file bytes.Buffer
	archive := zip.NewWriter(&file)
	for _, entry := range entries {
		create, header := archive.CreateHeader, &zip.FileHeader{Name: entry.name}
		if entry.size > 0 {
			create, header.UncompressedSize64 = archive.CreateRaw, entry.size
		}
		out, err := create(header)
		require.NoError(t, err)
		_, err = out.Write([]byte(entry.content))
		require.NoError(t, err)
	}
	require.NoError(t, archive.Close())
	return file.String()
}

func TestBadBundlesAreRefused(t *testing.T) {
	public, private, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	signed := func(manifest Manifest, more ...rawEntry) string {
		manifest.Signer = public
		encoded, err := json.Marshal(manifest)
		require.NoError(t, err)
		return pack(t, append(more, rawEntry{name: manifestName, content: string(encoded)}, rawEntry{name: signatureName, content: string(ed25519.Sign(private, encoded))})...)
	}
	good := signed(Manifest{Format: 1})
	for name, c := range map[string]struct{ file, want string }{
		"an empty file":      {"", "it is no bundle"},
		"text":               {strings.Repeat("kind: Secret\n", 9), "it is no bundle"},
		"a cut file":         {good[:len(good)-30], "is cut short"},
		"a flipped bit":      {strings.Replace(good, `"format"`, `"fprmat"`, 1), "manifest.json is damaged"},
		"another zip file":   {pack(t, rawEntry{name: "a"}), "manifest.json: the bundle lacks it"},
		"no signer":          {pack(t, rawEntry{name: manifestName, content: `{"format":1}`}), "lacks a format or a signer"},
		"a later format":     {pack(t, rawEntry{name: manifestName, content: `{"format":2,"runs":7}`}), "has format 2, and this sluice reads up to 1"},
		"a repeated entry":   {signed(Manifest{Format: 1}, rawEntry{name: manifestName}), `two entries named "manifest.json"`},
		"a repeated listing": {signed(Manifest{Format: 1, Payloads: []Payload{{Stored: "a"}, {Stored: "a"}}}), `lists "payloads/a" twice`},
		"a huge manifest":    {pack(t, rawEntry{name: manifestName, size: maxManifest + 1}), "manifest.json is over a bundle's limit of 64 MiB"},
		"huge events":        {signed(Manifest{Format: 1}, rawEntry{name: "events/1.json", size: maxEvents + 1}), "the sum of the events is over"},
		"a huge payload":     {signed(Manifest{Format: 1}, rawEntry{name: "payloads/a", size: 1 << 63}), "the sum of the entries is over"},
	} {
		t.Run(name, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "bad.sluice")
			require.NoError(t, os.WriteFile(path, []byte(c.file), 0o600))
			_, err := Open(path, Options{})
			require.ErrorContains(t, err, "bad.sluice: ")
			require.ErrorContains(t, err, c.want)
		})
	}
}
