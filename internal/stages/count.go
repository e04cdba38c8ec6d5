package stages

import "strconv"

// Count returns n with the right form of a noun, for summaries and messages.
func Count(n int, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return strconv.Itoa(n) + " " + many
}
