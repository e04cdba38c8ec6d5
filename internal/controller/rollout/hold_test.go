package rollout

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice-gitops/sluice/api/fleet"
)

func TestWhatEndsARollback(t *testing.T) {
	for name, test := range map[string]struct {
		recheck       Recheck
		endsManual    bool
		endsAutomatic bool
	}{
		"other objects":                  {Recheck{Objects: Different}, true, true},
		"the rejected objects":           {Recheck{Objects: Same}, false, false},
		"a render that fails":            {Recheck{Objects: Broken, OtherChecks: true}, false, false},
		"a lost log":                     {Recheck{Objects: Unknown}, false, true},
		"other checks":                   {Recheck{Objects: Same, OtherChecks: true}, false, true},
		"the fix of a rejected template": {Recheck{Objects: Same, OtherChecks: true, OnlyTemplate: true}, true, true},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, 1)
			w.settle("good", nil)
			w.fleet.Spec.RollbackOnFailure = true
			w.settle("bad", map[string]string{"0-0": "Broken"})
			require.True(t, IsHeld(w.fleet))
			ends := func() bool {
				return TargetWhileHeld(w.fleet, w.offer("next"), test.recheck, func(fleet.Rollout) bool { return false }).ID != w.fleet.Status.Rollout.ID
			}
			require.Equal(t, test.endsAutomatic, ends())
			w.fleet.Annotations = map[string]string{fleet.RollbackAnnotation: w.fleet.Status.Rollout.ID}
			require.Equal(t, test.endsManual, ends())
		})
	}
}

func TestARolloutThatIsRejectedAsTheNextArrivesIsNotGoneBackTo(t *testing.T) {
	w := newWorld(t, 1)
	w.settle("good", nil)
	w.settle("oops", nil)
	w.fleet.Annotations = map[string]string{fleet.RollbackAnnotation: w.fleet.Status.Rollout.ID}
	w.step("fix")
	require.Equal(t, "good", w.fleet.Status.LastGood.Revision)
}

func TestAnIntervalIsNoOtherCheck(t *testing.T) {
	var before, after Snapshot
	after.Template.Interval.Duration = time.Minute
	require.True(t, before.ChecksLike(&after))
	after.Template.Timeout = &metav1.Duration{Duration: time.Minute}
	require.False(t, before.ChecksLike(&after))
}

func TestDescribeRollback(t *testing.T) {
	good := fleet.Rollout{Revision: "r1", Inputs: fleet.Inputs{Template: "t", Artifact: "a"}}
	for want, from := range map[string]fleet.Rollout{
		"from r2 to r1": {Revision: "r2"},
		"to the earlier template and overrides at r1":              {Revision: "r1", Inputs: fleet.Inputs{Template: "u", Artifact: "a"}},
		"to the earlier files at r1":                               {Revision: "r1", Inputs: fleet.Inputs{Template: "t", Artifact: "b"}},
		"to the earlier variables, remote bases or plug-ins at r1": {Revision: "r1", Inputs: fleet.Inputs{Template: "t", Artifact: "a", Pins: "p"}},
	} {
		require.Equal(t, want, DescribeRollback(from, good))
	}
}
