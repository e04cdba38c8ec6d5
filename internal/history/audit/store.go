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

// maxPasses bounds the readings of a chain that keeps changing meanwhile.
const maxPasses = 8

// Store is a log with its payloads. Others may append to it and trim it at any time.
type Store struct {
	Bus     *bus.Bus
	Content *store.Payloads
}

// Verify checks the chains of the objects that match filter, and all the payloads
// that they need. It calls heads again where a chain and its head disagree,
// since a head can move on and its run be dropped.
func (s Store) Verify(ctx context.Context, filter bus.Key, heads func(context.Context) (Heads, error)) (Report, error) {
	v := &verification{Store: s, readHeads: heads, payloads: newPayloadCheck(s.Content), met: map[string]bool{}}
	var err error
	if v.heads, err = heads(ctx); err != nil {
		return Report{}, err
	}
	objects, unreadable, err := s.survey(ctx, filter)
	if err != nil {
		return Report{}, err
	}
	for object := range v.heads.Of {
		objects[object] = true
	}
	report := Report{Chains: []Chain{}, Problems: []Problem{}}
	for _, object := range slices.SortedFunc(maps.Keys(objects), compareKeys) {
		checked, err := v.settle(ctx, object)
		if err != nil {
			return Report{}, err
		}
		report.add(checked)
	}
	for _, problem := range unreadable { // with no readable event beside it, it is in no chain
		if !slices.ContainsFunc(report.Problems, func(known Problem) bool { return known.Event == problem.Event }) {
			report.Problems = append(report.Problems, problem)
		}
	}
	report.Payloads = v.payloads.count()
	report.requireHeads(v.heads.Any, v.met)
	return report, nil
}

func compareKeys(a, b bus.Key) int {
	return cmp.Or(cmp.Compare(a.Cluster, b.Cluster), cmp.Compare(a.String(), b.String()))
}

func (s Store) survey(ctx context.Context, filter bus.Key) (objects map[bus.Key]bool, unreadable []Problem, err error) {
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

// links goes on past an event that cannot be read, unlike [store.Log.Events].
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
			var l link
			if l.Entry, err = store.Decode(message); err != nil {
				l.Sequence, l.unreadable = message.Sequence, &Problem{Kind: Altered, Event: message.Sequence, Message: err.Error()}
			}
			if next = message.Sequence + 1; !yield(l, nil) {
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
	// A checkpoint is written before its events go, so one that is read last covers all that went meanwhile.
	checkpoint, err := s.Content.Checkpoint(ctx, object)
	if isLoss(err) {
		links, err = slices.Insert(links, 0, link{Entry: store.Entry{Sequence: 1}, unreadable: &Problem{Kind: Altered, Object: object, Message: err.Error()}}), nil
	}
	return walkFrom(checkpoint, object, links), checkpoint, err
}

// verification is one call of Verify.
type verification struct {
	Store
	readHeads func(context.Context) (Heads, error)
	heads     Heads
	met       map[string]bool
	payloads  *payloadCheck
}

// settle reads a chain until it is sound, or has the same problems twice: a run
// that is dropped while it is read looks like damage, but only once.
func (v *verification) settle(ctx context.Context, object bus.Key) (*walk, error) {
	var before []Problem
	for pass := 1; ; pass++ {
		checked, checkpoint, err := v.chain(ctx, object)
		if err != nil {
			return nil, err
		}
		checked.vouch(v.heads, checkpoint.Digest, v.met)
		problems, err := v.payloads.check(ctx, checked.sound)
		if err != nil {
			return nil, err
		}
		checked.problems = append(checked.problems, problems...)
		if slices.Equal(checked.problems, before) || len(checked.problems) == 0 || pass == maxPasses {
			return checked, nil
		}
		if before = checked.problems; v.heads.Of[object] != "" && !v.met[v.heads.Of[object]] {
			if v.heads, err = v.readHeads(ctx); err != nil {
				return nil, err
			}
		}
	}
}
