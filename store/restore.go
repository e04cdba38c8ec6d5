package store

import (
	"archive/tar"
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/sluice-gitops/sluice/bus"
)

// maxBackupEntry is above the largest payload that a run can store.
const maxBackupEntry = 2 << 30

var (
	errNoBackup      = errors.New("it is not a backup of sluice store backup")
	errDamagedBackup = errors.New("the backup is cut short or damaged")
)

// BackupFile is a backup that has been read to its end and is intact.
type BackupFile struct {
	Contents
	file io.ReadSeeker
	sum  []byte
}

// OpenBackup checks a backup, so that a bad one is refused before anything is written.
func OpenBackup(file io.ReadSeeker) (*BackupFile, error) {
	opened := &BackupFile{file: file}
	hash := sha256.New()
	err := readBackup(io.TeeReader(file, hash), func(folder string, record bus.Record) error {
		switch folder {
		case eventsFolder:
			opened.Events += bus.EventsIn(record)
		case payloadsFolder:
			sealed, _ := decodeEnvelope(record.Data) // a damaged envelope names no key
			opened.addPayload(record.Name, sealed)
		}
		return nil
	})
	opened.sum = hash.Sum(nil)
	return opened, err
}

// Restore fills an empty store, and gives every event its original sequence. After an interruption,
// the store cannot be opened until Restore has run again with the same backup.
func (f *BackupFile) Restore(ctx context.Context, b *bus.Bus) error {
	revision, err := f.claim(ctx, b)
	if err != nil {
		return err
	}
	events, err := b.Refill(ctx)
	if err != nil {
		return err
	}
	if _, err := f.file.Seek(0, io.SeekStart); err != nil {
		return err
	}
	err = readBackup(f.file, func(folder string, record bus.Record) error {
		switch folder {
		case eventsFolder:
			return events.Add(ctx, record)
		case payloadsFolder:
			return b.PutPayload(ctx, record.Name, record.Data)
		case largeFolder:
			return b.PutLarge(ctx, record.Name, record.Data)
		}
		return nil
	})
	if err == nil {
		err = events.Flush(ctx)
	}
	if err != nil {
		return err
	}
	return b.DropPayload(ctx, restoreNotice, revision)
}

// claim locks the store for this backup, and returns the revision of the notice that is the lock.
func (f *BackupFile) claim(ctx context.Context, b *bus.Bus) (uint64, error) {
	notice, err := readNotice(ctx, b, restoreNotice)
	if err != nil || bytes.Equal(notice.Data, f.sum) {
		return notice.Sequence, err
	}
	extent, err := b.Extent(ctx)
	if err != nil {
		return 0, err
	}
	if extent != (bus.Extent{}) {
		return 0, fmt.Errorf("the store is not empty (events: %d, other entries: %d): restore into a new data folder, or a JetStream that sluice has not used", extent.Events, extent.Payloads)
	}
	return b.UpdatePayload(ctx, restoreNotice, f.sum, 0)
}

func refuseHalfRestored(ctx context.Context, b *bus.Bus) error {
	notice, err := readNotice(ctx, b, restoreNotice)
	if notice.Sequence != 0 {
		return errors.New("a restore has not finished: run sluice store restore again, with the same file")
	}
	return err
}

func readBackup(in io.Reader, handle func(folder string, record bus.Record) error) error {
	plain, err := gzip.NewReader(in)
	if err != nil {
		return errNoBackup
	}
	files := tar.NewReader(plain)
	if err := readFormat(files); err != nil {
		return err
	}
	for {
		folder, record, err := readRecord(files)
		if errors.Is(err, io.EOF) {
			_, err = io.CopyN(io.Discard, plain, 1)
			if errors.Is(err, io.EOF) { // gzip verifies its checksum only at the end
				return nil
			}
			err = cmp.Or(err, errors.New("more follows its end"))
		}
		if err != nil {
			return fmt.Errorf("%w: %w", errDamagedBackup, err)
		}
		if err := handle(folder, record); err != nil {
			return err
		}
	}
}

func readFormat(files *tar.Reader) error {
	header, err := files.Next()
	if err != nil || header.Name != formatFile {
		return errNoBackup
	}
	var format int
	if _, err := fmt.Fscan(files, &format); err != nil {
		return errDamagedBackup
	}
	if format > Format {
		return fmt.Errorf("the backup has format %d, and this sluice reads up to %d: upgrade it", format, Format)
	}
	return nil
}

func readRecord(files *tar.Reader) (folder string, record bus.Record, err error) {
	header, err := files.Next()
	if err != nil {
		return "", record, err
	}
	if header.Size > maxBackupEntry {
		return "", record, fmt.Errorf("%q is too large", header.Name)
	}
	folder, record.Name, _ = strings.Cut(header.Name, "/")
	if folder == eventsFolder {
		var sequence string
		sequence, record.Name, _ = strings.Cut(record.Name, "/")
		record.Sequence, err = strconv.ParseUint(sequence, 10, 64)
		if err != nil || !bus.IsEventSubject(record.Name) {
			return "", record, fmt.Errorf("%q names no event", header.Name)
		}
	}
	record.Data, err = io.ReadAll(files)
	return folder, record, err
}
