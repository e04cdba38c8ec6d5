package bus

import (
	"cmp"
	"fmt"
	"net/url"
	"strings"
)

// Key names the object that a run reconciles. In a filter, an empty field
// matches anything.
type Key struct {
	Cluster   string `json:"cluster"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

// String returns Kind/namespace/name.
func (k Key) String() string { return k.Kind + "/" + k.Namespace + "/" + k.Name }

// Matches reports whether the filter k selects key.
func (k Key) Matches(key Key) bool {
	return key == Key{cmp.Or(k.Cluster, key.Cluster), cmp.Or(k.Kind, key.Kind), cmp.Or(k.Namespace, key.Namespace), cmp.Or(k.Name, key.Name)}
}

// isWhole reports whether k names one object.
func (k Key) isWhole() bool {
	return k.Cluster != "" && k.Kind != "" && k.Namespace != "" && k.Name != ""
}

const (
	subjectRoot = "sluice.run"
	// allEvents also matches packs. It is the stream's own subject, for which NATS searches no index.
	allEvents = subjectRoot + ".>"
)

// objectEvents is the filter that [Subject] returns for no arguments. It selects no pack.
const objectEvents = subjectRoot + ".*.*.*.*.*.*"

func subjectMatcher(filter string) func(subject string) bool {
	return func(subject string) bool { return subjectMatches(filter, subject) }
}

func recordMatcher(filter string) func(Record) bool {
	return func(record Record) bool { return subjectMatches(filter, record.Name) }
}

// subjectMatches reports whether a filter from [Subject] selects subject.
func subjectMatches(filter, subject string) bool {
	for {
		wanted, restOfFilter, filterGoesOn := strings.Cut(filter, ".")
		got, restOfSubject, subjectGoesOn := strings.Cut(subject, ".")
		if wanted != "*" && wanted != got {
			return false
		}
		if !filterGoesOn || !subjectGoesOn {
			return filterGoesOn == subjectGoesOn
		}
		filter = restOfFilter
		subject = restOfSubject
	}
}

// Subject returns the subject of the event that ends stage and calls for next:
//
//	sluice.run.<cluster>.<kind>.<namespace>.<name>.<stage>.<next>
//
// An empty part becomes a wildcard. The run's id is left out, so that the
// server's index of subjects does not grow with history.
func Subject(key Key, stage, next string) string {
	subject := []string{subjectRoot}
	for _, part := range []string{key.Cluster, key.Kind, key.Namespace, key.Name, stage, next} {
		subject = append(subject, token(part))
	}
	return strings.Join(subject, ".")
}

// token percent-encodes every byte that could be special in a subject. Empty text becomes a wildcard.
func token(text string) string {
	if text == "" {
		return "*"
	}
	var escaped strings.Builder
	for _, b := range []byte(text) {
		if isSafeInToken(b) {
			escaped.WriteByte(b)
		} else {
			fmt.Fprintf(&escaped, "%%%02X", b)
		}
	}
	return escaped.String()
}

func isSafeInToken(b byte) bool {
	isDigit := '0' <= b && b <= '9'
	isLower := 'a' <= b && b <= 'z'
	isUpper := 'A' <= b && b <= 'Z'
	return isDigit || isLower || isUpper || b == '-'
}

// IsEventSubject reports whether subject has the form that [Subject] gives to one event, or is that of a pack of events.
func IsEventSubject(subject string) bool {
	parts, ok := strings.CutPrefix(subject, subjectRoot+".")
	isEvent := ok && strings.Count(parts, ".") == 5 && !strings.ContainsAny(parts, "*> \t\r\n")
	return isEvent || parsePackSubject(subject) != nil
}

// isEntryName reports whether name is free of wildcards, which would match other entries.
func isEntryName(name string) bool { return name != "" && !strings.ContainsAny(name, "*> \t\r\n") }

// namespaceIn returns the namespace token of an event's subject.
func namespaceIn(subject string) string {
	const place = 4 // after sluice, run, the cluster and the kind
	return strings.Split(subject, ".")[place]
}

// keyIn returns the object of an event's subject.
func keyIn(subject string) Key {
	parts := strings.Split(strings.TrimPrefix(subject, subjectRoot+"."), ".")
	for i, part := range parts {
		parts[i], _ = url.PathUnescape(part) // token encoded it, so it is valid
	}
	return Key{Cluster: parts[0], Kind: parts[1], Namespace: parts[2], Name: parts[3]}
}
