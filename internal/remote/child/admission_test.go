package child

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// tickets reads words such as "a", "a!" for a large job of the tenant a, and "a." for a slow one.
func tickets(words string) (all []*ticket) {
	for word := range strings.FieldsSeq(words) {
		all = append(all, &ticket{tenant: word[:1], large: strings.Contains(word, "!"), slow: strings.Contains(word, ".")})
	}
	return all
}

func TestWhichJobIsNext(t *testing.T) {
	const none = -1
	for name, test := range map[string]struct {
		running, waiting string
		next             int
	}{
		"the oldest":                                     {"", "a b", 0},
		"the tenant with the fewest jobs":                {"a", "a b", 1},
		"none while all cores are busy":                  {"a a", "b", none},
		"one more beside slow jobs":                      {"a. a.", "a", 0},
		"the last slot is not for a tenant that has one": {"a. a. a.", "a", none},
		"the last slot is for another tenant":            {"a. a. a.", "a b", 1},
		"none while all memory is taken":                 {"a. a. a. b.", "c", none},
		"a large job alone":                              {"", "a!", 0},
		"a large job beside another tenant's":            {"b", "a!", 0},
		"no large job beside two":                        {"b. c.", "a!", none},
		"never two large jobs":                           {"a!.", "b!", none},
		"a small job beside a large one":                 {"a!.", "b! b", 1},
		"small jobs make room for a large one":           {"a", "a! a", none},
		"a large job that waits holds up no idle tenant": {"a.", "a! b", 1},
	} {
		require.Equal(t, test.next, capacity{slots: 4, cores: 2}.next(tickets(test.running), tickets(test.waiting)), name)
	}
}
