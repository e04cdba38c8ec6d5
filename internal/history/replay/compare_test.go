package replay

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAFailureMatchesItsRecord(t *testing.T) {
	for name, test := range map[string]struct {
		recorded, now string
		matches       bool
	}{
		"the same text":          {`variable not set: "word"`, `variable not set: "word"`, true},
		"a part is now masked":   {`variable not set: "word"`, `variable not set: "***"`, true},
		"another word":           {`variable not set: "word"`, `variable not set: "other"`, false},
		"another text is masked": {`variable not set: "word"`, `bad substitution: "***"`, false},
		"the record is cut":      {`variable not…`, `variable not set: "word"`, true},
	} {
		t.Run(name, func(t *testing.T) {
			require.Equal(t, test.matches, failure{message: test.recorded}.matches(failure{message: test.now}))
		})
	}
}
