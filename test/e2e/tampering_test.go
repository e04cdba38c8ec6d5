package e2e

import (
	"archive/zip"
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/store"
)

// logCopy is all that a data folder holds of events and payloads.
type logCopy struct {
	events   []bus.Record
	payloads map[string][]byte
}

func (p *past) visit(t *testing.T, use func(*bus.Bus)) {
	visited, err := bus.Visit(t.Context(), p.dataDir)
	must(t, err)
	defer visited.Close()
	use(visited)
}

func (p *past) extent(t *testing.T) (extent bus.Extent) {
	p.visit(t, func(b *bus.Bus) {
		var err error
		extent, err = b.Extent(t.Context())
		must(t, err)
	})
	return extent
}

func (p *past) events(t *testing.T, id string) (run store.Run) {
	p.visit(t, func(b *bus.Bus) {
		var err error
		run, err = store.NewLog(b).Run(t.Context(), id)
		must(t, err)
	})
	return run
}

// tampered returns a data folder with the log as edit leaves it.
func (p *past) tampered(t *testing.T, edit func(*logCopy)) string {
	ctx, dir, copied := t.Context(), t.TempDir(), &logCopy{payloads: map[string][]byte{}}
	p.visit(t, func(b *bus.Bus) {
		for record, err := range b.AllEvents(ctx) {
			must(t, err)
			copied.events = append(copied.events, record)
		}
		for record, err := range b.AllPayloads(ctx) {
			must(t, err)
			copied.payloads[record.Name] = record.Data
		}
	})
	edit(copied)
	hosted, err := bus.Host(ctx, dir, bus.DefaultSyncInterval)
	must(t, err)
	defer hosted.Close()
	refill, err := hosted.Refill(ctx)
	must(t, err)
	for _, record := range copied.events {
		must(t, refill.Add(ctx, record))
	}
	must(t, refill.Flush(ctx))
	for name, sealed := range copied.payloads {
		must(t, hosted.CreatePayload(ctx, name, sealed))
	}
	return dir
}

func (c *logCopy) at(entry store.Entry) *bus.Record {
	return &c.events[slices.IndexFunc(c.events, func(record bus.Record) bool { return record.Sequence == entry.Sequence })]
}

func (c *logCopy) drop(entries ...store.Entry) {
	for _, entry := range entries {
		c.events = slices.DeleteFunc(c.events, func(record bus.Record) bool { return record.Sequence == entry.Sequence })
	}
}

func backdated(event []byte) []byte {
	return bytes.Replace(event, []byte(`"time":"2`), []byte(`"time":"1`), 1)
}

func (p *past) testTamperedStores(t *testing.T) {
	run, newest := p.events(t, p.second), p.events(t, p.rollback)
	build, patch := run[2], run[3]
	objects, spec := run.Last().Payloads["objects"], run.Last().Payloads["spec"]
	entry := func(digest string) string { return strings.Replace(digest, ":", ".", 1) }
	for name, c := range map[string]struct {
		edit func(*logCopy)
		want string
		// onlyByHead says that the chain is sound in itself.
		onlyByHead bool
	}{
		"an altered event": {edit: func(c *logCopy) { c.at(build).Data = backdated(build.Stored) }, want: fmt.Sprintf("altered: event %d (build)", build.Sequence)},
		"a missing event":  {edit: func(c *logCopy) { c.drop(build) }, want: "missing: the event of the stage build is gone"},
		"a missing run":    {edit: func(c *logCopy) { c.drop(run...) }, want: "runs between them are gone"},
		"reordered events": {
			edit: func(c *logCopy) { c.at(build).Data, c.at(patch).Data = patch.Stored, build.Stored },
			want: fmt.Sprintf("reordered: event %d (patch) was written after event %d (build)", build.Sequence, patch.Sequence),
		},
		"an altered payload": {edit: func(c *logCopy) { c.payloads[entry(objects)] = c.payloads[entry(spec)] }, want: "altered: the objects of event"},
		"a missing payload":  {edit: func(c *logCopy) { delete(c.payloads, entry(objects)) }, want: objects + ": the store has no such payload"},
		"a cut end":          {edit: func(c *logCopy) { c.drop(newest...) }, want: "cut off or altered", onlyByHead: true},
		"an altered end":     {edit: func(c *logCopy) { c.at(newest.Last()).Data = backdated(newest.Last().Stored) }, want: "cut off or altered", onlyByHead: true},
	} {
		t.Run(name, func(t *testing.T) {
			verify := []string{"verify", "--data-dir", p.tampered(t, c.edit), "--key-file", filepath.Join(p.dataDir, "key")}
			if c.onlyByHead {
				require.Contains(t, p.run(t, verify...), "a change to the last events would go unnoticed")
				p.wantExit(t, 1, c.want, append(verify, "--head", newest.Last().Digest)...)
				verify = append(verify, "--cluster")
			}
			p.wantExit(t, 1, c.want, verify...)
		})
	}
}

func unpackBundle(t *testing.T, path string) map[string][]byte {
	archive, err := zip.OpenReader(path)
	must(t, err)
	defer archive.Close()
	entries := map[string][]byte{}
	for _, file := range archive.File {
		entries[file.Name], err = fs.ReadFile(archive, file.Name)
		must(t, err)
	}
	return entries
}

func packBundle(t *testing.T, entries map[string][]byte) string {
	var file bytes.Buffer
	archive := zip.NewWriter(&file)
	for name, content := range entries {
		entry, err := archive.Create(name)
		must(t, err)
		_, err = entry.Write(content)
		must(t, err)
	}
	must(t, archive.Close())
	path := filepath.Join(t.TempDir(), "tampered")
	must(t, os.WriteFile(path, file.Bytes(), 0o600))
	return path
}

func (p *past) testTamperedBundles(t *testing.T, path, signer string) {
	run := p.events(t, p.second)
	build, patch := fmt.Sprintf("events/%d.json", run[2].Sequence), fmt.Sprintf("events/%d.json", run[3].Sequence)
	var file string
	for name, content := range unpackBundle(t, path) {
		if bytes.HasSuffix(content, []byte("data: {value: \"2\"}\n")) {
			file = name
		}
	}
	type entries = map[string][]byte
	for name, c := range map[string]struct {
		edit func(entries)
		want string
	}{
		"an altered event":    {func(e entries) { e[build] = backdated(e[build]) }, "altered: " + build},
		"a missing event":     {func(e entries) { delete(e, build) }, "missing: " + build},
		"reordered events":    {func(e entries) { e[build], e[patch] = e[patch], e[build] }, "reordered: " + build},
		"an altered payload":  {func(e entries) { e[file] = append(e[file], '#') }, file + " is not what was signed"},
		"a missing payload":   {func(e entries) { delete(e, file) }, file + ": the bundle lacks it"},
		"an altered manifest": {func(e entries) { e["manifest.json"] = append(e["manifest.json"], ' ') }, "the signature does not match"},
	} {
		t.Run(name, func(t *testing.T) {
			unpacked := unpackBundle(t, path)
			c.edit(unpacked)
			tampered := packBundle(t, unpacked)
			p.wantExit(t, 1, c.want, "verify", "--bundle", tampered, signer)
			p.wantExit(t, 1, c.want[strings.LastIndex(c.want, " ")+1:], "replay", p.second, "--bundle", tampered, signer)
		})
	}
	t.Run("an added entry", func(t *testing.T) {
		unpacked := unpackBundle(t, path)
		unpacked["events/999.json"] = unpacked[build]
		p.wantExit(t, 1, `added: the entry "events/999.json"`, "verify", "--bundle", packBundle(t, unpacked), signer)
	})
	t.Run("another signer", func(t *testing.T) {
		other := filepath.Join(t.TempDir(), "other")
		writeSigner(t, other)
		p.wantExit(t, 1, "and you expect sha256:", "verify", "--bundle", path, "--signer", other+".pub")
	})
}
