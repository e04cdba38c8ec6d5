package cli

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
)

func FuzzFiltersReadWhatIsShown(f *testing.F) {
	f.Add("metadata.labels[example.com/team]")
	f.Add("2026-03-14 09:30")
	f.Fuzz(func(t *testing.T, text string) {
		if start, end, err := parseMoment(text, time.Unix(1e9, 0)); err == nil {
			require.False(t, end.Before(start))
		}
		if pointer, err := fieldPointer(text); err == nil && !strings.HasPrefix(text, "/") {
			again, err := fieldPointer(jsondoc.FieldName(pointer))
			require.NoError(t, err)
			require.Equal(t, pointer, again)
		}
	})
}
