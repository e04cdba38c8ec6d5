package kustomization

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestARunAtTheIntervalRendersAfterALossAndOnceADay(t *testing.T) {
	now := time.Date(2026, 6, 1, 12, 0, 0, 0, time.UTC)
	ago := func(hours int) time.Time { return now.Add(-time.Duration(hours) * time.Hour) }
	for name, test := range map[string]struct {
		rendered, lastLoss time.Time
		want               bool
	}{
		"nothing was ever lost":     {rendered: ago(23)},
		"a loss before the render":  {rendered: ago(2), lastLoss: ago(3)},
		"a loss since the render":   {rendered: ago(2), lastLoss: ago(1), want: true},
		"a render of yesterday":     {rendered: ago(25), want: true},
		"no render since the start": {want: true},
	} {
		require.Equal(t, test.want, baseline{rendered: test.rendered}.needsRender(test.lastLoss, now), name)
	}
}
