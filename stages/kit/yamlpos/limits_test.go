package yamlpos

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestCheck(t *testing.T) {
	half := strings.Repeat("- a\n", MaxItems/2+1)
	for name, test := range map[string]struct{ text, want string }{
		"two documents within the limit": {half + "---\n" + half, ""},
		"one document over it":           {half + half, "500000 lines"},
		"dashes that start no document":  {half + "---a\n" + half, "500000 lines"},
		"a list in one line":             {"[" + strings.Repeat("a,", MaxItems) + "]", "500000 lines"},
		"other line breaks":              {strings.Repeat("- a\u2028", MaxItems+1), "500000 lines"},
		"deep lists":                     {strings.Repeat("[", MaxDepth+2) + strings.Repeat("]", MaxDepth+2), "500 deep"},
		"an alias of itself":             {"&a [*a]", "refer to themselves"},
		"malformed text":                 {"&a [*a", ""},
	} {
		t.Run(name, func(t *testing.T) {
			if err := Check(test.text); test.want == "" {
				require.NoError(t, err)
			} else {
				require.ErrorContains(t, err, test.want)
			}
		})
	}
}
