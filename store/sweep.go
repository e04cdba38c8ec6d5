package store

import (
	"context"
	"crypto/sha256"
	"errors"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/sluice-gitops/sluice/bus"
)

const (
	// MaxSweep is how many payloads one sweep can condemn.
	MaxSweep = 1 << 14
	// markSize is how much of a digest's hash the notice holds. A false match only spares a payload.
	markSize = 8
	// abandonedAfter is when a sweep, or a put of a large body, counts as dead.
	// A sweep stops itself after half of that, which leaves room for clocks that differ.
	abandonedAfter = time.Hour
)

// ErrSweeping means that another process is collecting payloads.
var ErrSweeping = errors.New("another process is collecting payloads, or was killed at it less than an hour ago")

// Held is one revision of a stored payload.
type Held struct {
	Digest   string
	revision uint64
}

// List returns the payloads in the store.
func (p *Payloads) List(ctx context.Context) ([]Held, error) {
	var held []Held
	// A watch of the names alone would read less, but waits forever for a record that is damaged on disk.
	for record, err := range p.bus.AllPayloads(ctx) {
		if err != nil {
			return nil, err
		}
		if hash, ok := strings.CutPrefix(record.Name, entryName(digestPrefix)); ok {
			held = append(held, Held{digestPrefix + hash, record.Sequence})
		}
	}
	return held, nil
}

// Sweep is the notice of the newest collection of payloads. While one is under
// way, whoever is about to name a condemned payload in an event must [Payloads.Keep] it.
type Sweep struct {
	// Revision changes when a sweep begins, and when it ends.
	Revision  uint64
	condemned [][markSize]byte
}

func markOf(digest string) [markSize]byte {
	sum := sha256.Sum256([]byte(digest))
	return [markSize]byte(sum[:])
}

func compareMarks(a, b [markSize]byte) int { return slices.Compare(a[:], b[:]) }

// UnderWay reports whether the sweep may still drop payloads.
func (s Sweep) UnderWay() bool { return len(s.condemned) > 0 }

// Condemns reports whether the sweep may drop the payload.
func (s Sweep) Condemns(digest string) bool {
	_, found := slices.BinarySearchFunc(s.condemned, markOf(digest), compareMarks)
	return found
}

// Sweep returns the notice as it stands.
func (p *Payloads) Sweep(ctx context.Context) (Sweep, error) {
	notice, err := readNotice(ctx, p.bus, sweepNotice)
	sweep := Sweep{Revision: notice.Sequence}
	for rest := notice.Data; len(rest) >= markSize; rest = rest[markSize:] {
		sweep.condemned = append(sweep.condemned, [markSize]byte(rest))
	}
	return sweep, err
}

// Keep checks that a payload is there, and takes it out of the sweep's reach:
// a sweep drops only the revision that it listed.
func (p *Payloads) Keep(ctx context.Context, sweep Sweep, digest string) error {
	for {
		entry, err := p.bus.Payload(ctx, entryName(digest))
		if errors.Is(err, bus.ErrNoEntry) {
			_, err = p.Get(ctx, digest) // it waits for a replica, and announces a loss
			return err
		}
		if err != nil || !sweep.Condemns(digest) || entry.Sequence > sweep.Revision {
			return err
		}
		if _, err := p.bus.UpdatePayload(ctx, entry.Name, entry.Data, entry.Sequence); !errors.Is(err, bus.ErrConflict) {
			return err
		}
	}
}

// Collect drops up to [MaxSweep] payloads, and returns how many went. It first
// condemns them in public. Then it calls appeal, which must wait until the
// appends that missed the notice have landed, and return what the log needs now.
func (p *Payloads) Collect(ctx context.Context, unneeded []Held, appeal func(context.Context) (needed func(digest string) bool, err error)) (dropped int, err error) {
	ctx, cancel := context.WithTimeout(ctx, abandonedAfter/2)
	defer cancel()
	revision, err := p.condemn(ctx, unneeded)
	if err != nil {
		return 0, err
	}
	// A drop that was sent must land before the notice ends, so neither is cancelled.
	steady := context.WithoutCancel(ctx)
	defer func() {
		_, endErr := p.bus.UpdatePayload(steady, sweepNotice, nil, revision)
		err = errors.Join(err, endErr)
	}()
	needed, err := appeal(ctx)
	if err != nil {
		return 0, err
	}
	for _, held := range unneeded {
		if needed(held.Digest) {
			continue
		}
		gone, err := p.drop(steady, held)
		if gone {
			dropped++
		}
		if err := errors.Join(err, ctx.Err()); err != nil {
			return dropped, err
		}
	}
	return dropped, nil
}

func (p *Payloads) condemn(ctx context.Context, unneeded []Held) (revision uint64, err error) {
	switch last, err := p.bus.Payload(ctx, sweepNotice); {
	case errors.Is(err, bus.ErrNoEntry):
	case err != nil:
		return 0, err
	case len(last.Data) > 0 && time.Since(last.Written) < abandonedAfter:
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
	if revision, err = p.bus.UpdatePayload(ctx, sweepNotice, notice, revision); errors.Is(err, bus.ErrConflict) {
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

// DropOrphans removes the large bodies that no envelope names, and that were
// written an hour or more before now. A younger one may belong to a put under way.
func (p *Payloads) DropOrphans(ctx context.Context, now time.Time) error {
	ctx, cancel := context.WithTimeout(ctx, abandonedAfter/2)
	defer cancel()
	before := now.Add(-abandonedAfter)
	objects, err := p.bus.ListLarge(ctx)
	if err != nil {
		return err
	}
	for _, object := range objects {
		body, _, err := p.bodyOf(ctx, strings.TrimSuffix(object.Name, path.Ext(object.Name)))
		if err == nil && body != object.Name && object.ModTime.Before(before) {
			err = p.bus.DropLarge(ctx, object.Name)
		}
		if err != nil {
			return err
		}
	}
	return p.bus.DropStrayChunks(ctx, before)
}
