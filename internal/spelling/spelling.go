// Package spelling tells which known word a person may have meant.
package spelling

import (
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/agnivade/levenshtein"
)

// Near reports whether a could be a typo for b.
func Near(a, b string) bool {
	a = strings.ToLower(a)
	b = strings.ToLower(b)
	if a == b {
		return true
	}
	if gap := utf8.RuneCountInString(a) - utf8.RuneCountInString(b); gap < -2 || gap > 2 {
		return false
	}
	allowed := 1
	if min(len(a), len(b)) >= 8 || sameLetters(a, b) { // a swap of two letters counts as two edits
		allowed = 2
	}
	return min(len(a), len(b)) >= 3 && levenshtein.ComputeDistance(a, b) <= allowed
}

func sameLetters(a, b string) bool {
	return len(a) == len(b) && string(slices.Sorted(slices.Values([]byte(a)))) == string(slices.Sorted(slices.Values([]byte(b))))
}

// Nearest returns the known word that word is most likely a typo for, or "".
func Nearest(word string, known []string) (nearest string) {
	least := 0
	for _, candidate := range slices.Sorted(slices.Values(known)) {
		if candidate == word || !Near(word, candidate) {
			continue
		}
		distance := levenshtein.ComputeDistance(strings.ToLower(word), strings.ToLower(candidate))
		if nearest == "" || distance < least {
			nearest = candidate
			least = distance
		}
	}
	return nearest
}
