package audit

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"maps"
	"slices"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/store"
)

// maxPasses bounds how often a chain is read while it keeps changing.
const maxPasses = 8

// Store is a log with its payloads. Other processes may append to it and trim it at any time.
type Store struct {
	Bus     *bus.Bus
	Content *store.Payloads
}

// Verify checks the chains of the objects that match filter, and all the payloads
// that they need. It calls heads again where a chain and its head disagree,
// since a head can move on and its run be dropped.
func (s Store) Verify(ctx context.Context, filter bus.Key, heads func(context.Context) (Heads, error)) (Report, error) {
	v := &verification{Store: s, readHeads: heads, payloads: newPayloadCheck(s.Content), foundHeads: map[string]bool{}}
	var err error
	v.heads, err = heads(ctx)
	if err != nil {
		return Report{}, err
	}
	objects, unreadable, err := s.listObjects(ctx, filter)
	if err != nil {
		return Report{}, err
	}
	for object := range v.heads.Of {
		objects[object] = true
	}
	report := Report{Chains: []Chain{}, Problems: []Problem{}}
	for _, object := range slices.SortedFunc(maps.Keys(objects), compareKeys) {
		checked, err := v.checkUntilStable(ctx, object)
		if err != nil {
			return Report{}, err
		}
		report.add(checked)
	}
	for _, problem := range unreadable { // an object with no readable event has no chain that would report it
		if !slices.ContainsFunc(report.Problems, func(known Problem) bool { return known.Event == problem.Event }) {
			report.Problems = append(report.Problems, problem)
		}
	}
	report.Payloads = v.payloads.count()
	report.requireHeads(v.heads.Any, v.foundHeads)
	return report, nil
}

func compareKeys(a, b bus.Key) int {
	return cmp.Or(cmp.Compare(a.Cluster, b.Cluster), cmp.Compare(a.String(), b.String()))
}

func (s Store) listObjects(ctx context.Context, filter bus.Key) (objects map[bus.Key]bool, unreadable []Problem, err error) {
	objects = map[bus.Key]bool{}
	for l, err := range s.links(ctx, filter) {
		object := l.Object
		switch {
		case err != nil:
			return nil, nil, err
		case l.unreadable != nil:
			unreadable = append(unreadable, *l.unreadable)
		case object.Cluster == "" || object.Kind == "" || object.Namespace == "" || object.Name == "":
			unreadable = append(unreadable, problemAt(Altered, l.Entry, "event %d names no object", l.Sequence))
		default:
			objects[object] = true
		}
	}
	return objects, unreadable, nil
}

// links yields the events that match filter. Unlike [store.Log.Events], it continues after an unreadable event.
func (s Store) links(ctx context.Context, filter bus.Key) iter.Seq2[link, error] {
	return func(yield func(link, error) bool) {
		for next := uint64(1); ; {
			message, err := s.Bus.Next(ctx, bus.Subject(filter, "", ""), next)
			if err != nil {
				if !errors.Is(err, bus.ErrNotFound) {
					yield(link{}, err)
				}
				return
			}
			entry, err := store.Decode(message)
			l := link{Entry: entry}
			if err != nil {
				l.Sequence = message.Sequence
				l.unreadable = &Problem{Kind: Altered, Event: message.Sequence, Message: err.Error()}
			}
			next = message.Sequence + 1
			if !yield(l, nil) {
				return
			}
		}
	}
}

// chain walks the events that retention keeps of object.
func (s Store) chain(ctx context.Context, object bus.Key) (*walk, store.Checkpoint, error) {
	var links []link
	for l, err := range s.links(ctx, object) {
		if err != nil {
			return nil, store.Checkpoint{}, err
		}
		if l.unreadable != nil {
			l.unreadable.Object = object
		}
		links = append(links, l)
	}
	// Retention writes a checkpoint before it drops events. So a checkpoint that is read last covers all that was dropped meanwhile.
	checkpoint, err := s.Content.Checkpoint(ctx, object)
	if isLoss(err) {
		damaged := link{Entry: store.Entry{Sequence: 1}, unreadable: &Problem{Kind: Altered, Object: object, Message: err.Error()}}
		links = slices.Insert(links, 0, damaged)
		err = nil
	}
	return walkFrom(checkpoint, object, links), checkpoint, err
}

// verification is one call of Verify.
type verification struct {
	Store
	readHeads  func(context.Context) (Heads, error)
	heads      Heads
	foundHeads map[string]bool
	payloads   *payloadCheck
}

// checkUntilStable reads a chain until it is intact, or has the same problems twice: a run
// that is dropped while it is read looks like damage, but only once.
func (v *verification) checkUntilStable(ctx context.Context, object bus.Key) (*walk, error) {
	var before []Problem
	for pass := 1; ; pass++ {
		checked, checkpoint, err := v.chain(ctx, object)
		if err != nil {
			return nil, err
		}
		checked.matchHeads(v.heads, checkpoint.Digest, v.foundHeads)
		problems, err := v.payloads.check(ctx, checked.intact)
		if err != nil {
			return nil, err
		}
		checked.problems = append(checked.problems, problems...)
		if slices.Equal(checked.problems, before) || len(checked.problems) == 0 || pass == maxPasses {
			return checked, nil
		}
		before = checked.problems
		if head := v.heads.Of[object]; head != "" && !v.foundHeads[head] {
			v.heads, err = v.readHeads(ctx)
			if err != nil {
				return nil, err
			}
		}
	}
}
