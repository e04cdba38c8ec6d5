package stages

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestHasMatchesAnyTrait(t *testing.T) {
	require.True(t, (PerRun | Exported).Has(Exported|SentToAgent))
	require.False(t, PerRun.Has(Exported|SentToAgent))
}

func TestAnUndeclaredSlotHasNoTraits(t *testing.T) {
	require.Zero(t, TraitsOf("from-a-later-release"))
}

func TestTraitsOfTraces(t *testing.T) {
	for stage, want := range map[Name]Traits{Build: RenderOutput | Exported, "policy": RenderOutput | Exported, LivePlan: PerRun} {
		slot := string(TraceSlot(stage))
		require.Equal(t, want, TraitsOf(slot), slot)
		traced, isTrace := TracedStage(slot)
		require.True(t, isTrace)
		require.Equal(t, stage, traced)
	}
	_, isTrace := TracedStage(string(TreeSlot))
	require.False(t, isTrace)
}

// A slot that is added here can give one cluster the secrets of another.
func TestWhatAnAgentGets(t *testing.T) {
	require.Equal(t, []string{"applied", "clearance", "objects", "owner", "spec"}, SlotsWith(SentToAgent))
}

func TestTraitsAreConsistent(t *testing.T) {
	for slot, declaration := range declared {
		traits := declaration.traits
		if traits.Has(RenderInput) {
			require.True(t, traits.Has(Exported), "%s: a bundle could not be replayed without it", slot)
		}
		if traits.Has(RenderInput | RenderOutput) {
			require.False(t, traits.Has(PerRun|Intermediate), "%s: a reused render would lose it", slot)
		}
		if traits.Has(SentToAgent) {
			require.Nil(t, declaration.digests, "%s: an agent cannot read the payloads that it names", slot)
		}
	}
}

func TestWhatAllowsOrRecordsAWriteIsNeverReused(t *testing.T) {
	require.Subset(t, SlotsWith(PerRun), []string{"agent", "applied", "clearance", "deletions", "live.claims", "owner", "released"})
}
