package bus

import (
	"encoding/binary"
	"iter"
	"maps"
	"slices"
)

// packContents counts a pack's events by subject. A reader keeps it for each of thousands of packs, which have
// much the same subjects, so it takes about two bytes for a subject.
type packContents struct {
	// subjects is shared by all packs. counts has pairs of varints: a step in subjects, and a count.
	subjects []string
	counts   []byte
}

// subjectTable numbers the subjects of all packs. It only grows.
type subjectTable struct {
	subjects []string
	numbers  map[string]int
}

func (t *subjectTable) contentsOf(subjects []string, counts []int) *packContents {
	if t.numbers == nil {
		t.numbers = map[string]int{}
	}
	byNumber := map[int]int{}
	for i, subject := range subjects {
		if _, isKnown := t.numbers[subject]; !isKnown {
			t.numbers[subject] = len(t.subjects)
			t.subjects = append(t.subjects, subject)
		}
		byNumber[t.numbers[subject]] += counts[i]
	}
	var encoded []byte
	before := 0
	for _, number := range slices.Sorted(maps.Keys(byNumber)) {
		encoded = binary.AppendUvarint(encoded, uint64(number-before))
		encoded = binary.AppendUvarint(encoded, uint64(byNumber[number]))
		before = number
	}
	return &packContents{subjects: t.subjects, counts: slices.Clone(encoded)}
}

// matching yields the subjects that match, with their counts.
func (c *packContents) matching(matches func(subject string) bool) iter.Seq2[string, uint64] {
	return func(yield func(string, uint64) bool) {
		var number uint64
		for rest := c.counts; len(rest) > 0; {
			step, stepSize := binary.Uvarint(rest)
			count, countSize := binary.Uvarint(rest[stepSize:])
			rest = rest[stepSize+countSize:]
			number += step
			if subject := c.subjects[number]; matches(subject) && !yield(subject, count) {
				return
			}
		}
	}
}
