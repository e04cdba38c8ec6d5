package pack

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"
	"sync"

	"github.com/klauspost/compress/zstd"
)

// Pack is an opened pack. It decodes an object's events when the first of them is asked for, so a reader
// of one chain does not pay for the others. It is safe for concurrent use.
type Pack struct {
	// Subjects has each subject once, and Counts how many events each has.
	Subjects []string
	Counts   []int

	shared  [][]byte
	records []record
	// objects has, for each subject, the number of its object.
	objects []int

	mutex sync.Mutex
}

type record struct {
	sequence        uint64
	subject         int
	edits, literals []byte
	// data is nil until the event is decoded.
	data []byte
}

// Open reads the list of a pack's events.
func Open(encoded []byte) (*Pack, error) {
	if len(encoded) == 0 {
		return nil, ErrDamaged
	}
	if encoded[0] != version {
		return nil, fmt.Errorf("the pack has version %d, and this sluice reads %d: upgrade it", encoded[0], version)
	}
	decompressor, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(maxBytes))
	if err != nil {
		return nil, err
	}
	defer decompressor.Close()
	plain, err := decompressor.DecodeAll(encoded[1:], nil)
	if err != nil {
		return nil, ErrDamaged
	}
	sections := (&reader{rest: plain}).texts()
	if len(sections) != 5 {
		return nil, ErrDamaged
	}
	p := &Pack{shared: (&reader{rest: sections[1]}).texts()}
	p.addSubjects((&reader{rest: sections[0]}).texts())
	return p, p.addRecords(&reader{rest: sections[2]}, &reader{rest: sections[3]}, &reader{rest: sections[4]})
}

func (p *Pack) addSubjects(subjects [][]byte) {
	numbers := map[string]int{}
	for _, subject := range subjects {
		object, _ := splitSubject(string(subject))
		if _, known := numbers[object]; !known {
			numbers[object] = len(numbers)
		}
		p.Subjects = append(p.Subjects, string(subject))
		p.objects = append(p.objects, numbers[object])
	}
	p.Counts = make([]int, len(subjects))
}

func (p *Pack) addRecords(order, edits, literals *reader) error {
	for sequence := uint64(0); len(order.rest) > 0; {
		step := order.number()
		subject := order.number()
		if sequence+step <= sequence || subject >= uint64(len(p.Subjects)) {
			return ErrDamaged
		}
		sequence += step
		p.Counts[subject]++
		p.records = append(p.records, record{sequence: sequence, subject: int(subject), edits: edits.text(), literals: literals.text()})
	}
	return cmp.Or(order.err, edits.err, literals.err)
}

// Len counts the events.
func (p *Pack) Len() int { return len(p.records) }

// Has reports whether the pack holds the event with a sequence.
func (p *Pack) Has(sequence uint64) bool {
	_, found := p.search(sequence)
	return found
}

func (p *Pack) search(sequence uint64) (int, bool) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	return slices.BinarySearchFunc(p.records, sequence, func(r record, wanted uint64) int { return cmp.Compare(r.sequence, wanted) })
}

// Next returns the first event with a sequence in [from, end) whose subject matches, or the zero Event.
func (p *Pack) Next(from, end uint64, matches func(subject string) bool) (Event, error) {
	refused := make([]bool, len(p.Subjects))
	for i, _ := p.search(from); i < len(p.records) && p.records[i].sequence < end; i++ {
		subject := p.records[i].subject
		if !refused[subject] && matches(p.Subjects[subject]) {
			return p.event(i)
		}
		refused[subject] = true
	}
	return Event{}, nil
}

// Events returns all events, oldest first.
func (p *Pack) Events() ([]Event, error) {
	events := make([]Event, len(p.records))
	for i := range events {
		event, err := p.event(i)
		if err != nil {
			return nil, err
		}
		events[i] = event
	}
	return events, nil
}

func (p *Pack) event(i int) (Event, error) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	r := &p.records[i]
	if r.data == nil {
		if err := p.decodeObject(p.objects[r.subject]); err != nil {
			return Event{}, err
		}
	}
	return Event{Sequence: r.sequence, Subject: p.Subjects[r.subject], Data: r.data}, nil
}

func (p *Pack) decodeObject(object int) error {
	var linked links
	lastCodes := map[int][]uint64{}
	room := maxBytes
	var data []byte
	for i := range p.records {
		r := &p.records[i]
		if p.objects[r.subject] != object {
			continue
		}
		codes, err := applyEdits(lastCodes[r.subject], r.edits)
		if err != nil {
			return err
		}
		data, err = p.expand(data[:0], codes, &linked, r.literals, room)
		if err != nil {
			return err
		}
		r.data = append([]byte{}, data...)
		room -= len(data)
		lastCodes[r.subject] = codes
		linked.advance(Event{Sequence: r.sequence, Subject: p.Subjects[r.subject], Data: data})
	}
	return nil
}

// applyEdits is the inverse of [edits].
func applyEdits(before []uint64, encoded []byte) ([]uint64, error) {
	after := make([]uint64, 0, len(before))
	for in := (reader{rest: encoded}); ; {
		same := in.number()
		rest := before[min(len(after), len(before)):]
		if in.err != nil || same > uint64(len(rest)) {
			return nil, ErrDamaged
		}
		after = append(after, rest[:same]...)
		if len(in.rest) == 0 {
			return after, nil
		}
		after = append(after, in.number())
	}
}

// expand appends the event that codes stand for to data, unless it is larger than room.
func (p *Pack) expand(data []byte, codes []uint64, linked *links, literals []byte, room int) ([]byte, error) {
	in := reader{rest: literals}
	for i, code := range codes {
		if i > 0 {
			data = append(data, separator...)
		}
		switch {
		case len(data) > room:
			return nil, ErrDamaged
		case code == literalCode:
			data = append(data, in.text()...)
		case code < firstSharedCode:
			data = append(data, linked[code]...)
		case code-firstSharedCode < uint64(len(p.shared)):
			data = append(data, p.shared[code-firstSharedCode]...)
		default:
			return nil, ErrDamaged
		}
	}
	return data, in.err
}

// reader takes numbers and texts from the front of rest. After an error, it has nothing left.
type reader struct {
	rest []byte
	err  error
}

func (r *reader) number() uint64 {
	value, size := binary.Uvarint(r.rest)
	if size <= 0 {
		*r = reader{err: ErrDamaged}
		return 0
	}
	r.rest = r.rest[size:]
	return value
}

func (r *reader) text() []byte {
	size := r.number()
	if size > uint64(len(r.rest)) {
		*r = reader{err: ErrDamaged}
		return nil
	}
	text := r.rest[:size]
	r.rest = r.rest[size:]
	return text
}

// texts returns nil if the rest is no list of texts.
func (r *reader) texts() (texts [][]byte) {
	for len(r.rest) > 0 {
		texts = append(texts, r.text())
	}
	if r.err != nil {
		return nil
	}
	return texts
}
