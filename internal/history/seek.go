package history

import (
	"iter"
	"slices"
	"time"
)

// clockSkew is how far the writers' clocks may disagree for a search by time to hold.
const clockSkew = time.Minute

// placed is a value of a stream. A sequence of 0 means that there is none.
type placed[T any] struct {
	value    T
	sequence uint64
	time     time.Time
}

// stretch is the values of a stream in [from, end) that match some filter.
// A stream reads only forwards, so all else is done by bisection.
type stretch[T any] struct {
	next      func(from uint64) (placed[T], error)
	from, end uint64
}

// during narrows the stretch to about the period of the query.
func (s stretch[T]) during(q Query) (_ stretch[T], err error) {
	if !q.Since.IsZero() {
		s.from, err = s.seek(q.Since.Add(-clockSkew))
	}
	if !q.Until.IsZero() && err == nil {
		s.end, err = s.seek(q.Until.Add(clockSkew))
	}
	return s, err
}

// seek returns the sequence that separates the values before moment from the rest.
func (s stretch[T]) seek(moment time.Time) (uint64, error) {
	for s.from < s.end {
		middle := s.from + (s.end-s.from)/2
		found, err := s.next(middle)
		if err != nil {
			return 0, err
		}
		if found.sequence != 0 && found.sequence < s.end && found.time.Before(moment) {
			s.from = found.sequence + 1
		} else {
			s.end = middle
		}
	}
	return s.from, nil
}

// descend yields the values newest first, at no more than three reads each.
func (s stretch[T]) descend(yield func(placed[T], error) bool) (more bool) {
	if s.from >= s.end {
		return true
	}
	first, err := s.next(s.from)
	if err != nil {
		yield(first, err)
		return false
	}
	if first.sequence == 0 || first.sequence >= s.end {
		return true
	}
	middle := (first.sequence + 1 + s.end) / 2
	newer := stretch[T]{s.next, middle, s.end}
	older := stretch[T]{s.next, first.sequence + 1, middle}
	return newer.descend(yield) && older.descend(yield) && yield(first, nil)
}

// newestFirst yields the values of stretches of one stream that fall in about
// the query's period, each once. It stops after an error.
func newestFirst[T any](stretches []stretch[T], q Query) iter.Seq2[T, error] {
	type reader struct {
		placed[T]
		pull func() (placed[T], error, bool)
	}
	return func(yield func(T, error) bool) {
		var readers []reader
		advance := func(pull func() (placed[T], error, bool)) error {
			found, err, more := pull()
			if more && err == nil {
				at, _ := slices.BinarySearchFunc(readers, found.sequence, func(r reader, sequence uint64) int { return int(r.sequence - sequence) })
				readers = slices.Insert(readers, at, reader{found, pull})
			}
			return err
		}
		var err error
		for i := 0; i < len(stretches) && err == nil; i++ {
			var s stretch[T]
			s, err = stretches[i].during(q)
			if err == nil {
				pull, stop := iter.Pull2(func(yield func(placed[T], error) bool) { s.descend(yield) })
				defer stop()
				err = advance(pull)
			}
		}
		for yielded := uint64(0); err == nil && len(readers) > 0; {
			newest := readers[len(readers)-1]
			if newest.sequence != yielded && !yield(newest.value, nil) {
				return
			}
			yielded = newest.sequence
			readers = readers[:len(readers)-1]
			err = advance(newest.pull)
		}
		if err != nil {
			yield(*new(T), err)
		}
	}
}
