package store

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"iter"
	"path"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/sluice-gitops/sluice/bus"
)

const (
	// MaxSweep is how many payloads one sweep can mark for deletion.
	MaxSweep = 1 << 14
	// markSize is how many bytes of a digest's hash the notice holds. A false match only makes a writer
	// keep a payload needlessly.
	markSize = 8
	// replaceAfter is the age at which another sweep may replace a sweep, whose process may have been killed.
	// It is short, since the store may be filling meanwhile.
	replaceAfter = time.Minute
	// abandonedAfter is the age at which a put of a large body counts as dead. A sweep stops itself after half of that time.
	abandonedAfter = time.Hour
)

// ErrSweeping means that another process is collecting payloads.
var ErrSweeping = errors.New("another process is collecting payloads, or was killed at it less than a minute ago")

// Held is one revision of a stored payload.
type Held struct {
	Digest string
	// Size is what the payload adds to [bus.Usage].
	Size     int64
	revision uint64
}

// List returns the payloads in the store, in the order in which they were written.
func (p *Payloads) List(ctx context.Context) (held []Held, err error) {
	all, err := p.Snapshot(ctx)
	if err != nil {
		return nil, err
	}
	for payload, err := range all {
		if err != nil {
			return nil, err
		}
		held = append(held, payload)
	}
	return held, nil
}

// Snapshot is [Payloads.List] that reads the payloads only as they are asked for. It leaves out those that are
// written after the call. The sequence stops after an error.
func (p *Payloads) Snapshot(ctx context.Context) (iter.Seq2[Held, error], error) {
	last, err := p.bus.LastPayloadRevision(ctx)
	if err != nil {
		return nil, err
	}
	bodies, err := p.bus.ListLarge(ctx)
	if err != nil {
		return nil, err
	}
	bodySizes := map[string]int64{}
	for _, body := range bodies {
		bodySizes[entryOfBody(body.Name)] += int64(body.Size)
	}
	return func(yield func(Held, error) bool) {
		// Watching only the names would read less, but would hang on a record that is damaged on disk.
		for record, err := range p.bus.AllPayloads(ctx) {
			if err != nil {
				yield(Held{}, err)
			}
			if err != nil || record.Sequence > last {
				return
			}
			hash, isPayload := strings.CutPrefix(record.Name, entryName(digestPrefix))
			held := Held{Digest: digestPrefix + hash, Size: bus.PayloadSize(record) + bodySizes[record.Name], revision: record.Sequence}
			if isPayload && !yield(held, nil) {
				return
			}
		}
	}, nil
}

func entryOfBody(name string) string { return strings.TrimSuffix(name, path.Ext(name)) }

// Sweep is the state of the newest garbage collection of payloads. The states are:
//
//   - idle: the notice is empty.
//   - in progress: the notice lists the payloads that may be deleted. A writer must call
//     [Payloads.Keep] before it names one of those in an event.
//   - abandoned: the notice is over a minute old, and another sweep may replace it. The older sweep then stops.
type Sweep struct {
	// Revision changes when a sweep begins, and when it ends.
	Revision uint64
	marked   [][markSize]byte
}

func markOf(digest string) [markSize]byte {
	sum := sha256.Sum256([]byte(digest))
	return [markSize]byte(sum[:])
}

func compareMarks(a, b [markSize]byte) int { return slices.Compare(a[:], b[:]) }

// InProgress reports whether the sweep may still delete payloads.
func (s Sweep) InProgress() bool { return len(s.marked) > 0 }

// MayDelete reports whether the sweep may delete the payload.
func (s Sweep) MayDelete(digest string) bool {
	_, found := slices.BinarySearchFunc(s.marked, markOf(digest), compareMarks)
	return found
}

// Sweep returns the current state of garbage collection.
func (p *Payloads) Sweep(ctx context.Context) (Sweep, error) {
	notice, err := readNotice(ctx, p.bus, sweepNotice)
	sweep := Sweep{Revision: notice.Sequence}
	for rest := notice.Data; len(rest) >= markSize; rest = rest[markSize:] {
		sweep.marked = append(sweep.marked, [markSize]byte(rest))
	}
	return sweep, err
}

// Keep checks that a payload exists, and protects it from the sweep by writing a new revision. A sweep
// deletes only the revision that it listed.
func (p *Payloads) Keep(ctx context.Context, sweep Sweep, digest string) error {
	for {
		entry, err := p.bus.Payload(ctx, entryName(digest))
		if errors.Is(err, bus.ErrNoEntry) {
			_, err = p.Get(ctx, digest) // Get retries a stale replica, and reports a loss
			return err
		}
		if err != nil || !sweep.MayDelete(digest) || entry.Sequence > sweep.Revision {
			return err
		}
		if _, err := p.bus.UpdatePayload(ctx, entry.Name, entry.Data, entry.Sequence); !errors.Is(err, bus.ErrConflict) {
			return err
		}
	}
}

// Collect deletes up to [MaxSweep] payloads, and returns how many it deleted. It first publishes the
// list in the notice. Then it calls recheck, which must wait for the appends that missed the notice,
// and return what the log needs now.
//
// A full store loses payloads from the front of the list until the notice fits. So put the oldest first:
// the newest may belong to an outcome that is waiting to be recorded.
func (p *Payloads) Collect(ctx context.Context, unneeded []Held, recheck func(context.Context) (needed func(digest string) bool, err error)) (dropped int, err error) {
	ctx, cancel := context.WithTimeout(ctx, abandonedAfter/2)
	defer cancel()
	revision, err := p.announceSweep(ctx, unneeded)
	for ; errors.Is(err, bus.ErrFull) && len(unneeded) > 0; unneeded = unneeded[1:] {
		gone, dropErr := p.dropUnannounced(ctx, unneeded[0])
		if gone {
			dropped++
		}
		if dropErr != nil || len(unneeded) == 1 {
			return dropped, dropErr
		}
		revision, err = p.announceSweep(ctx, unneeded[1:])
	}
	if err != nil {
		return dropped, err
	}
	// A delete that was sent must finish before the notice is cleared, so neither is cancelled.
	defer func() {
		_, endErr := p.bus.UpdatePayload(context.WithoutCancel(ctx), sweepNotice, nil, revision)
		if !errors.Is(endErr, bus.ErrConflict) {
			err = errors.Join(err, endErr)
		}
	}()
	needed, err := recheck(ctx)
	if err != nil {
		return dropped, err
	}
	more, err := p.dropAnnounced(ctx, slices.DeleteFunc(slices.Clone(unneeded), func(held Held) bool { return needed(held.Digest) }), revision)
	return dropped + more, err
}

// dropAnnounced deletes payloads for as long as the notice has the given revision.
func (p *Payloads) dropAnnounced(ctx context.Context, unneeded []Held, revision uint64) (int, error) {
	var dropped atomic.Int64
	err := bus.ForEach(ctx, unneeded, func(ctx context.Context, held Held) error {
		if notice, err := readNotice(ctx, p.bus, sweepNotice); err != nil || notice.Sequence != revision {
			return cmp.Or(err, ErrSweeping)
		}
		gone, err := p.drop(context.WithoutCancel(ctx), held)
		if gone {
			dropped.Add(1)
		}
		return err
	})
	return int(dropped.Load()), err
}

// dropUnannounced makes room for the notice in a full store. No event can be appended to such a store, so
// none can come to need the payload. As soon as there is room for an empty notice, which is smaller than
// any event, that notice makes all writers check their payloads again.
func (p *Payloads) dropUnannounced(ctx context.Context, held Held) (gone bool, err error) {
	before, err := readNotice(ctx, p.bus, sweepNotice)
	if err != nil {
		return false, err
	}
	gone, err = p.drop(ctx, held)
	if err != nil {
		return gone, err
	}
	_, err = p.bus.UpdatePayload(ctx, sweepNotice, nil, before.Sequence)
	if errors.Is(err, bus.ErrFull) || errors.Is(err, bus.ErrConflict) {
		err = nil
	}
	return gone, err
}

// announceSweep publishes the payloads that may be deleted, and returns the notice's revision.
func (p *Payloads) announceSweep(ctx context.Context, unneeded []Held) (revision uint64, err error) {
	switch last, err := p.bus.Payload(ctx, sweepNotice); {
	case errors.Is(err, bus.ErrNoEntry):
	case err != nil:
		return 0, err
	case len(last.Data) > 0 && time.Since(last.Written) < replaceAfter:
		return 0, ErrSweeping
	default:
		revision = last.Sequence
	}
	marks := make([][markSize]byte, len(unneeded))
	for i, held := range unneeded {
		marks[i] = markOf(held.Digest)
	}
	slices.SortFunc(marks, compareMarks)
	var notice []byte
	for _, mark := range marks {
		notice = append(notice, mark[:]...)
	}
	revision, err = p.bus.UpdatePayload(ctx, sweepNotice, notice, revision)
	if errors.Is(err, bus.ErrConflict) {
		err = ErrSweeping
	}
	return revision, err
}

func (p *Payloads) drop(ctx context.Context, held Held) (gone bool, err error) {
	name := entryName(held.Digest)
	body, _, err := p.bodyOf(ctx, name)
	if err == nil {
		err = p.bus.DropPayload(ctx, name, held.revision)
	}
	if err != nil {
		return false, err
	}
	_, found, err := p.bodyOf(ctx, name)
	if err == nil && body != "" && !found {
		err = p.bus.DropLarge(ctx, body)
	}
	return !found, err
}

// bodyOf returns the large object that an entry names, if any.
func (p *Payloads) bodyOf(ctx context.Context, name string) (body string, found bool, err error) {
	entry, err := p.bus.Payload(ctx, name)
	if errors.Is(err, bus.ErrNoEntry) {
		return "", false, nil
	}
	if err != nil {
		return "", true, err
	}
	sealed, err := decodeEnvelope(entry.Data)
	if errors.Is(err, ErrCorrupt) {
		err = nil
	}
	return sealed.Large, true, err
}

// DropOrphans removes the large bodies that no envelope names, and that were written an hour or more
// before now. A newer body may belong to a put that is in progress.
func (p *Payloads) DropOrphans(ctx context.Context, now time.Time) error {
	ctx, cancel := context.WithTimeout(ctx, abandonedAfter/2)
	defer cancel()
	before := now.Add(-abandonedAfter)
	objects, err := p.bus.ListLarge(ctx)
	if err != nil {
		return err
	}
	for _, object := range objects {
		body, _, err := p.bodyOf(ctx, entryOfBody(object.Name))
		if err == nil && body != object.Name && object.ModTime.Before(before) {
			err = p.bus.DropLarge(ctx, object.Name)
		}
		if err != nil {
			return err
		}
	}
	return p.bus.DropStrayChunks(ctx, before)
}
