package workers

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/stages"
)

func TestRolesConnectOnlyAsFarAsTheyNeed(t *testing.T) {
	for roles, want := range map[string]stages.Access{
		"build,patch,namespace,postbuild": stages.NoAccess,
		"a-plug-in":                       stages.NoAccess,
		"build,fetch":                     stages.SecretAccess,
		"keys":                            stages.SecretAccess,
		"keys,lookup":                     stages.TargetAccess,
		"apply":                           stages.TargetAccess,
		"health":                          stages.TargetAccess,
		"watch":                           stages.TargetAccess,
	} {
		require.Equal(t, want, Roles(strings.Split(roles, ",")).Access(), roles)
	}
}

func TestEveryStageButTheGateHasAQueue(t *testing.T) {
	queues := QueueNames([]stages.Name{"a-plug-in"})
	require.Subset(t, queues, []string{"fetch", "a-plug-in", "live-plan", "live-write"})
	require.NotContains(t, queues, "gate")
	require.Len(t, queues, len(stages.Builtins()))
}
