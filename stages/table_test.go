package stages

import (
	"slices"
	"strings"
	"testing"

	"github.com/fluxcd/pkg/apis/meta"
	"github.com/stretchr/testify/require"
)

func names(text string) (list []Name) {
	for name := range strings.FieldsSeq(text) {
		list = append(list, Name(name))
	}
	return list
}

func TestRoute(t *testing.T) {
	plugins := names("second first")
	for name, test := range map[string]struct {
		work Work
		want string
	}{
		"nothing":            {Work{}, ""},
		"a preview":          {Work{Render: true}, "fetch build patch namespace postbuild"},
		"a chart":            {Work{Render: true, Chart: true}, "fetch lookup build patch postbuild"},
		"SOPS":               {Work{Render: true, Decrypt: true}, "fetch keys build patch namespace postbuild"},
		"plug-ins, in order": {Work{Render: true, Plugins: plugins}, "fetch build patch namespace postbuild second first"},
		"a deletion":         {Work{Apply: true}, "gate apply"},
		"a reused render skips every rendering stage": {
			Work{Decrypt: true, Plugins: plugins, Apply: true, Health: true}, "gate apply health",
		},
		"a release's rollback needs a forecast": {Work{Chart: true, Apply: true}, "lookup gate apply"},
		"a preview never touches the cluster": {
			Work{Render: true, LivePatches: true, Health: true}, "fetch build patch namespace postbuild",
		},
		"everything": {
			Work{Render: true, Decrypt: true, Plugins: plugins, Apply: true, LivePatches: true, Health: true},
			"fetch keys build patch namespace postbuild second first gate apply live-plan live-write health",
		},
	} {
		t.Run(name, func(t *testing.T) { require.Equal(t, names(test.want), Route(test.work)) })
	}
}

func TestEveryRouteAgreesWithTheTable(t *testing.T) {
	plugins := names("policy")
	routed := map[Name]bool{}
	for bits := range 1 << 6 {
		bit := func(n int) bool { return bits>>n&1 == 1 }
		work := Work{Render: bit(0), Chart: bit(1), Decrypt: bit(2), Apply: bit(3), LivePatches: bit(4), Health: bit(5), Plugins: plugins}
		route := Route(work)
		needed := slices.DeleteFunc(All(plugins), func(name Name) bool { return !Describe(name).Needed(work) })
		require.True(t, slices.Equal(needed, route), "%+v needs %v, and has the route %v", work, needed, route)
		if apply := slices.Index(route, Apply); apply >= 0 {
			require.Contains(t, route[:apply], Gate, "%+v applies without the gate", work)
		}
		for _, name := range route {
			routed[name] = true
		}
	}
	require.Len(t, routed, len(All(plugins)), "each stage has its own name, and is on some route")
}

func TestListsOfStages(t *testing.T) {
	plugins := names("policy")
	require.Equal(t, names("fetch keys lookup build patch namespace postbuild policy gate apply live-plan live-write health"), All(plugins))
	require.Equal(t, names("fetch keys lookup build patch namespace postbuild policy"), Rendering(plugins))
	require.Equal(t, names("fetch keys lookup build patch namespace postbuild policy apply health"), Roles(plugins))
	require.True(t, IsBuiltin(Gate))
	require.False(t, IsBuiltin("policy"))
}

func TestEveryStageIsDescribed(t *testing.T) {
	for _, stage := range Builtins() {
		require.NotEmpty(t, stage.FailureReason, stage.Name)
		require.Equal(t, stage.Name == Gate, stage.Role == "", "only the gate has no worker, but see %s", stage.Name)
		if stage.Role != "" {
			require.True(t, IsBuiltin(stage.Role), stage.Name)
			require.LessOrEqual(t, stage.Access, Describe(stage.Role).Access, "%s needs more access than its role has", stage.Name)
		}
	}
	plugin := Describe("policy")
	require.Equal(t, Name("policy"), plugin.Role)
	require.Equal(t, NoAccess, plugin.Access)
	require.Equal(t, meta.BuildFailedReason, plugin.FailureReason)
}
