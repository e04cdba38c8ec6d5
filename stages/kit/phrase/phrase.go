package phrase

import (
	"strconv"
	"strings"
)

// Count returns n with the right form of a noun, for summaries and messages.
func Count(n int, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return strconv.Itoa(n) + " " + many
}

// Clip cuts text after limit bytes, at a whole character, and marks the cut.
func Clip(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit], "") + "…"
}
