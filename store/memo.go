package store

import (
	"context"
	"maps"
	"slices"

	"github.com/sluice-gitops/sluice/bus"
)

// memoSize is how many decoded events a [Log] keeps, at about 5 KiB each.
const memoSize = 2048

// Decode is [Decode] for an event that is likely to be met again: its writer, its
// worker and the controller each read it several times. It is known by its digest.
func (l *Log) Decode(message bus.Message) (Entry, error) {
	if entry, found := l.recall(digestOf(message.Data)); found && entry.Sequence == message.Sequence {
		return entry, nil
	}
	entry, err := Decode(message)
	if err == nil {
		l.remember(entry)
	}
	return entry, err
}

func (l *Log) remember(entry Entry) {
	entry.Payloads = maps.Clone(entry.Payloads)
	l.memo.Add(entry.Digest, entry)
}

func (l *Log) recall(digest string) (Entry, bool) {
	kept, _ := l.memo.Get(digest)
	entry, found := kept.(Entry)
	entry.Payloads = maps.Clone(entry.Payloads)
	return entry, found
}

// RunOf returns the run of head, at least as far as head. Each event names the one
// before it, so the log is not read for a run whose events have all passed through here.
func (l *Log) RunOf(ctx context.Context, head Entry) (Run, error) {
	run := Run{head}
	for run.Last().Stage != Start {
		earlier, found := l.recall(run.Last().Previous)
		if !found || earlier.Run != head.Run {
			return l.readAndRemember(ctx, head.Run)
		}
		run = append(run, earlier)
	}
	slices.Reverse(run)
	return run, nil
}

func (l *Log) readAndRemember(ctx context.Context, id string) (Run, error) {
	run, err := l.Run(ctx, id)
	for _, entry := range run {
		l.remember(entry)
	}
	return run, err
}
