package pack

import (
	"bytes"
	"encoding/binary"
	"errors"
	"iter"
	"slices"

	"github.com/klauspost/compress/zstd"
)

// Encode packs events, which must be in the order of their sequences. It checks that they can be read back.
func Encode(events []Event) ([]byte, error) {
	e := &encoder{uses: map[string]*tokenUse{}, subjects: map[string]*subjectState{}}
	for event, linked := range withLinks(events) {
		e.count(event, linked)
	}
	for event, linked := range withLinks(events) {
		e.add(event, linked)
	}
	var plain []byte
	for _, section := range [][]byte{e.subjectNames, e.shared, e.order, e.edits, e.literals} {
		plain = appendText(plain, section)
	}
	compressor, err := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithEncoderLevel(zstd.SpeedBetterCompression))
	if err != nil {
		return nil, err
	}
	encoded := compressor.EncodeAll(plain, []byte{version})
	return encoded, errors.Join(compressor.Close(), check(encoded, events))
}

func check(encoded []byte, events []Event) error {
	opened, err := Open(encoded)
	if err != nil {
		return err
	}
	decoded, err := opened.Events()
	isSame := func(a, b Event) bool {
		return a.Sequence == b.Sequence && a.Subject == b.Subject && bytes.Equal(a.Data, b.Data)
	}
	if err == nil && !slices.EqualFunc(events, decoded, isSame) {
		err = errors.New("a pack does not give its events back")
	}
	return err
}

// withLinks yields each event with the links of its object's earlier events.
func withLinks(events []Event) iter.Seq2[Event, *links] {
	return func(yield func(Event, *links) bool) {
		byObject := map[string]*links{}
		for _, event := range events {
			object, _ := splitSubject(event.Subject)
			if byObject[object] == nil {
				byObject[object] = &links{}
			}
			if !yield(event, byObject[object]) {
				return
			}
			byObject[object].advance(event)
		}
	}
}

type encoder struct {
	uses         map[string]*tokenUse
	subjects     map[string]*subjectState
	sharedTokens uint64
	lastSequence uint64

	// These are the sections. Each holds one kind of data, which helps the compressor.
	subjectNames, shared, order, edits, literals []byte
}

type tokenUse struct {
	count int
	// code stays literalCode until the token is added to the shared ones.
	code uint64
}

type subjectState struct {
	index uint64
	// codes are those of the subject's last event.
	codes []uint64
}

func (e *encoder) count(event Event, linked *links) {
	for token := range bytes.SplitSeq(event.Data, []byte(separator)) {
		if linked.codeOf(token) != literalCode {
			continue
		}
		use := e.uses[string(token)]
		if use == nil {
			use = &tokenUse{}
			e.uses[string(token)] = use
		}
		use.count++
	}
}

func (e *encoder) add(event Event, linked *links) {
	subject := e.subjects[event.Subject]
	if subject == nil {
		subject = &subjectState{index: uint64(len(e.subjects))}
		e.subjects[event.Subject] = subject
		e.subjectNames = appendText(e.subjectNames, []byte(event.Subject))
	}
	e.order = binary.AppendUvarint(e.order, event.Sequence-e.lastSequence)
	e.order = binary.AppendUvarint(e.order, subject.index)
	e.lastSequence = event.Sequence

	codes := make([]uint64, 0, len(subject.codes))
	var literals []byte
	for token := range bytes.SplitSeq(event.Data, []byte(separator)) {
		code := e.codeOf(token, linked)
		if code == literalCode {
			literals = appendText(literals, token)
		}
		codes = append(codes, code)
	}
	e.edits = appendText(e.edits, edits(subject.codes, codes))
	e.literals = appendText(e.literals, literals)
	subject.codes = codes
}

func (e *encoder) codeOf(token []byte, linked *links) uint64 {
	if code := linked.codeOf(token); code != literalCode {
		return code
	}
	use := e.uses[string(token)]
	if use.count > 1 && use.code == literalCode {
		use.code = firstSharedCode + e.sharedTokens
		e.sharedTokens++
		e.shared = appendText(e.shared, token)
	}
	return use.code
}

// edits returns pairs of how many codes stay as they were, and the code after those. A last count has no code.
func edits(before, after []uint64) (encoded []byte) {
	var same uint64
	for i, code := range after {
		if i < len(before) && before[i] == code {
			same++
			continue
		}
		encoded = binary.AppendUvarint(encoded, same)
		encoded = binary.AppendUvarint(encoded, code)
		same = 0
	}
	return binary.AppendUvarint(encoded, same)
}

func appendText(to, text []byte) []byte {
	return append(binary.AppendUvarint(to, uint64(len(text))), text...)
}
