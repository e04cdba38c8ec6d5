package drift

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"
)

func TestPausesGrowInAFightAndEndWithIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		name, w := types.NamespacedName{Name: "app"}, New(t.Context(), Kustomizations, nil)
		w.Watch(name, Scope{})
		contested, other := Drift{Object: "contested", watched: &watched{}}, Drift{Object: "other", watched: &watched{}}
		var pauses []time.Duration
		for range 13 {
			pause := w.Pause(name, []Drift{contested})
			pauses = append(pauses, pause/time.Second)
			<-time.After(pause)
			require.Zero(t, w.Pause(name, []Drift{contested}))
			w.Repairing(name, []Drift{contested}, 1)
		}
		require.Equal(t, []time.Duration{0, 0, 0, 2, 4, 8, 16, 32, 64, 128, 256, 300, 300}, pauses)
		require.Equal(t, []Drift{contested}, w.Fights(name))
		require.Zero(t, w.Pause(name, []Drift{contested, other}), "a fight must not hold up another object's repair")

		<-time.After(fightWindow + time.Second)
		require.Empty(t, w.Fights(name))
		require.Zero(t, w.Pause(name, []Drift{contested}))
	})
}
