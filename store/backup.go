package store

import (
	"archive/tar"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice-gitops/sluice/bus"
)

// The files and folders of a backup, which is a tar.gz.
const (
	formatFile     = "sluice-backup"
	eventsFolder   = "events"
	payloadsFolder = "payloads"
	largeFolder    = "large"
)

// ErrTrimmed means that retention ran during a backup, which must be taken again.
var ErrTrimmed = errors.New("the store was trimmed during the backup")

// Contents summarizes a backup.
type Contents struct {
	Events, Payloads int
	// Keys has the ids of the sealing keys that the backup's payloads need.
	Keys map[string]bool
}

func (c *Contents) addPayload(name string, sealed envelope) {
	if strings.HasPrefix(name, entryName(digestPrefix)) {
		c.Payloads++
	}
	if c.Keys == nil {
		c.Keys = map[string]bool{}
	}
	for id := range sealed.Keys {
		c.Keys[id] = true
	}
}

type backup struct {
	bus   *bus.Bus
	files *tar.Writer
	Contents
}

// Backup writes the store to out without decrypting it. It needs no key, and other processes may keep writing.
func Backup(ctx context.Context, b *bus.Bus, out io.Writer) (Contents, error) {
	if err := refuseHalfRestored(ctx, b); err != nil {
		return Contents{}, err
	}
	before, err := readNotice(ctx, b, sweepNotice)
	if err != nil {
		return Contents{}, err
	}
	compressed := gzip.NewWriter(out)
	copied := &backup{bus: b, files: tar.NewWriter(compressed)}
	if err := copied.add(formatFile, []byte(strconv.Itoa(Format))); err != nil {
		return Contents{}, err
	}
	// Events go first: a payload is stored before the event that names it.
	if err := copied.addEvents(ctx); err != nil {
		return Contents{}, err
	}
	if err := copied.addPayloads(ctx); err != nil {
		return Contents{}, err
	}
	after, err := readNotice(ctx, b, sweepNotice)
	if err == nil && after.Sequence != before.Sequence {
		err = ErrTrimmed
	}
	return copied.Contents, errors.Join(err, copied.files.Close(), compressed.Close())
}

func (b *backup) addEvents(ctx context.Context) error {
	before, err := b.bus.Extent(ctx)
	if err != nil {
		return err
	}
	for event, err := range b.bus.AllEvents(ctx) {
		if err == nil {
			err = b.add(fmt.Sprintf("%s/%d/%s", eventsFolder, event.Sequence, event.Name), event.Data)
		}
		if err != nil {
			return err
		}
		b.Events += bus.EventsIn(event)
	}
	after, err := b.bus.Extent(ctx)
	if err == nil && after.Last-after.Events != before.Last-before.Events {
		return ErrTrimmed // the copy may hold half of a run
	}
	return err
}

func (b *backup) addPayloads(ctx context.Context) error {
	for record, err := range b.bus.AllPayloads(ctx) {
		if err == nil && !strings.HasPrefix(record.Name, noticePrefix) {
			err = b.addEnvelope(ctx, record)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// addEnvelope copies a damaged payload unchanged, so that one bad payload does not stop the backup.
func (b *backup) addEnvelope(ctx context.Context, record bus.Record) error {
	sealed, err := decodeEnvelope(record.Data)
	if err != nil && !errors.Is(err, ErrCorrupt) {
		return fmt.Errorf("%s: %w", record.Name, err)
	}
	if sealed.Large != "" {
		body, err := b.bus.ReadLarge(ctx, sealed.Large)
		if err == nil {
			err = b.add(largeFolder+"/"+sealed.Large, body)
		}
		if err != nil && !errors.Is(err, jetstream.ErrObjectNotFound) {
			return fmt.Errorf("%s: %w", record.Name, err)
		}
	}
	b.addPayload(record.Name, sealed)
	return b.add(payloadsFolder+"/"+record.Name, record.Data)
}

func (b *backup) add(name string, data []byte) error {
	if err := b.files.WriteHeader(&tar.Header{Name: name, Size: int64(len(data)), Mode: 0o600}); err != nil {
		return err
	}
	_, err := b.files.Write(data)
	return err
}
