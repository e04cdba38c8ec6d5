// Package plainyaml converts simple values between YAML nodes and JSON values, without the round trips
// through text that the libraries make. Start at [Document] or [Node]. [Encoder] prints such values.
//
// Each function returns exactly the library's result, or reports false for a value that is not simple.
// The caller then uses the library. BenchmarkConversions measures the gain.
package plainyaml

import (
	"maps"
	"slices"
	"strings"
)

// maxKey is below the length at which the libraries switch to the "? key" syntax.
const maxKey = 120

// Printable reports whether text is one line of printable ASCII.
func Printable(text string) bool {
	for i := range len(text) {
		if text[i] < ' ' || text[i] > '~' {
			return false
		}
	}
	return true
}

func isLetter(c byte) bool {
	isLower := 'a' <= c && c <= 'z'
	isUpper := 'A' <= c && c <= 'Z'
	return isLower || isUpper
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

// IsWord reports whether text needs no quotes in a block, in YAML 1.1 or 1.2.
func IsWord(text string) bool {
	if text == "" {
		return false
	}
	startsSafely := isLetter(text[0]) || text[0] == '/' || text[0] == '_' || strings.HasPrefix(text, "./")
	if !startsSafely || text[len(text)-1] == ':' {
		return false
	}
	for i := range len(text) {
		if c := text[i]; !isLetter(c) && !isDigit(c) && strings.IndexByte("-./:_,=@", c) < 0 {
			return false
		}
	}
	return len(text) > len("false") || !slices.Contains([]string{"y", "n", "yes", "no", "on", "off", "true", "false", "null"}, strings.ToLower(text))
}

// IsInteger reports whether text is a whole number as JSON writes it, which an int64 holds.
func IsInteger(text string) bool {
	digits := strings.TrimPrefix(text, "-")
	for i := range len(digits) {
		if !isDigit(digits[i]) {
			return false
		}
	}
	if text == "0" {
		return true
	}
	return digits != "" && digits[0] != '0' && len(digits) <= 18
}

// sortedKeys returns the keys in the libraries' natural order. It reports false unless all keys are
// words, and that order is the same as byte order.
func sortedKeys(fields map[string]any) (_ []string, ok bool) {
	keys := slices.AppendSeq(make([]string, 0, len(fields)), maps.Keys(fields))
	slices.Sort(keys)
	for i, key := range keys {
		if len(key) > maxKey || !IsWord(key) {
			return nil, false
		}
		if i > 0 && !surelyBefore(keys[i-1], key) {
			return nil, false
		}
	}
	return keys, true
}

// surelyBefore reports whether a, which is before b in byte order, is sure to be before b in natural
// order too. Natural order puts letters last, and sorts numbers by value.
func surelyBefore(a, b string) bool {
	i := 0
	for i < len(a) && a[i] == b[i] {
		i++
	}
	digitAt := func(text string, i int) bool { return 0 <= i && i < len(text) && isDigit(text[i]) }
	switch {
	case i == len(a):
		return true
	case digitAt(a, i) && digitAt(b, i):
		return !digitAt(a, i+1) && !digitAt(b, i+1)
	case isLetter(b[i]):
		return isLetter(a[i]) || !digitAt(a, i-1)
	}
	return !isLetter(a[i]) && !digitAt(a, i) && !digitAt(b, i) && !digitAt(a, i-1)
}
