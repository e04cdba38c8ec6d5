package store

import (
	"context"
	"maps"
	"slices"

	"github.com/sluice-gitops/sluice/bus"
)

// cacheSize is how many decoded events a [Log] caches, at about 5 KiB each.
const cacheSize = 2048

// Decode is like the function [Decode], but caches the result by digest. The writer, the worker and
// the controller each read an event several times.
func (l *Log) Decode(message bus.Message) (Entry, error) {
	if entry, found := l.cached(digestOf(message.Data)); found && entry.Sequence == message.Sequence {
		return entry, nil
	}
	entry, err := Decode(message)
	if err == nil {
		l.addToCache(entry)
	}
	return entry, err
}

func (l *Log) addToCache(entry Entry) {
	entry.Payloads = maps.Clone(entry.Payloads)
	l.cache.Add(entry.Digest, entry)
}

func (l *Log) cached(digest string) (Entry, bool) {
	kept, _ := l.cache.Get(digest)
	entry, found := kept.(Entry)
	entry.Payloads = maps.Clone(entry.Payloads)
	return entry, found
}

// RunOf returns the run that head belongs to, at least up to head.
func (l *Log) RunOf(ctx context.Context, head Entry) (Run, error) {
	if run, found := l.cachedRun(head); found {
		return run, nil
	}
	return l.readAndCache(ctx, head.Run)
}

// StartOf returns the first event of an object's newest run, whose newest event is head.
func (l *Log) StartOf(ctx context.Context, head Entry) (Entry, error) {
	if head.Sequence == 0 {
		return Entry{}, nil
	}
	if run, found := l.cachedRun(head); found {
		return run.First(), nil
	}
	return l.Last(ctx, head.Object, Start)
}

// cachedRun follows the Previous digests from head, if all the run's events are cached.
func (l *Log) cachedRun(head Entry) (_ Run, found bool) {
	run := Run{head}
	for run.Last().Stage != Start {
		earlier, found := l.cached(run.Last().Previous)
		if !found || earlier.Run != head.Run {
			return nil, false
		}
		run = append(run, earlier)
	}
	slices.Reverse(run)
	return run, true
}

func (l *Log) readAndCache(ctx context.Context, id string) (Run, error) {
	run, err := l.Run(ctx, id)
	for _, entry := range run {
		l.addToCache(entry)
	}
	return run, err
}
