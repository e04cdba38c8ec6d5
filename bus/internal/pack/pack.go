// Package pack stores many events in one message, and gives each back byte for byte.
//
// The runs that one commit starts differ in little but their times, and each repeats its object's run
// before it. So an event is stored as its difference from the previous event of its subject, and the digests
// that link events are computed again. docs/reference/log.md specifies the format.
//
// Start at [Encode] and [Open].
package pack

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
)

const (
	version = 1
	// separator splits an event into tokens. In JSON, that makes a token of each string.
	separator = `"`
	// maxBytes bounds a pack's uncompressed form, and the events of one object, whatever a damaged pack claims.
	maxBytes = 256 << 20
)

// The codes that stand for a token.
const (
	// literalCode takes the token from the event's literals.
	literalCode = iota
	// previousCode, runCode and earlierRunCode take it from the object's [links].
	previousCode
	runCode
	earlierRunCode
	// firstSharedCode is the first of the tokens that the pack has more than once.
	firstSharedCode
)

// ErrDamaged means that a message is no pack.
var ErrDamaged = errors.New("the pack is damaged")

// Event is a message of the log.
type Event struct {
	Sequence uint64
	Subject  string
	Data     []byte
}

// splitSubject returns the part of a subject that names the object, and the stage.
func splitSubject(subject string) (object, stage string) {
	rest := subject[:max(strings.LastIndexByte(subject, '.'), 0)]
	cut := strings.LastIndexByte(rest, '.') + 1
	return rest[:cut], rest[cut:]
}

// links has, by code, the tokens that follow from an object's events so far.
type links [firstSharedCode]string

func (l *links) advance(event Event) {
	sum := sha256.Sum256(event.Data)
	digest := hex.EncodeToString(sum[:])
	l[previousCode] = "sha256:" + digest
	if _, stage := splitSubject(event.Subject); stage == "start" {
		l[earlierRunCode] = l[runCode]
		l[runCode] = fmt.Sprintf("%d-%.8s", event.Sequence, digest)
	}
}

// codeOf returns literalCode for a token that is no link.
func (l *links) codeOf(token []byte) uint64 {
	for code := uint64(previousCode); code < firstSharedCode; code++ {
		if len(token) > 0 && l[code] == string(token) {
			return code
		}
	}
	return literalCode
}
