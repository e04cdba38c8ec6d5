package cli

import (
	"context"
	"os"
	"path/filepath"
	"testing"

	"github.com/spf13/pflag"
	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/api/plugin"
	"github.com/sluice-gitops/sluice/stages"
)

func loadPlugins(t *testing.T, text string, compiled ...plugin.Plugin) (stages.Plugins, error) {
	path := filepath.Join(t.TempDir(), "plugins.yaml")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	f, flags := pluginFlags{compiled: compiled}, pflag.NewFlagSet("", pflag.ContinueOnError)
	f.register(flags)
	require.NoError(t, flags.Set("plugins", path))
	set, err := f.load()
	return set.Settings(), err
}

func compiledPlugin(name, version string) plugin.Plugin {
	return plugin.Plugin{Name: name, Version: version, Run: func(context.Context, plugin.Request) (plugin.Response, error) { return plugin.Response{}, nil }}
}

func TestAFaultInThePluginFileIsPlaced(t *testing.T) {
	const policies = "plugins:\n- name: p\n  policies:\n  - {name: a, expression: 'true'}\n  - "
	for text, want := range map[string]string{
		"# nothing":                       "it is empty",
		"plugins:":                        `it needs a list called "plugins"`,
		"- name: p":                       "line 1: it must be a map",
		"plugins: []\n---\nplugins: []":   "line 3: a second document",
		"plugins: []\nplugins: []":        `line 2: mapping key "plugins" already defined`,
		"plugins:\n- name: p\n\tgo: true": "line 2: found a tab",

		"plugins:\n- name: p\n  daemon: true":                    `line 3: unknown field "plugins[0].daemon"`,
		"plugins:\n- {name: p, process: true, timeout: 30}":      "timeout cannot be of type number",
		"plugins:\n- {name: p, process: true, timeout: -1s}":     "line 2: timeout must be a duration",
		"plugins:\n- {name: p}":                                  "line 2: p needs exactly one of",
		"plugins:\n- {name: p, go: true, process: true}":         "line 2: p needs exactly one of",
		"plugins:\n- {name: a.b, go: true}":                      "must be lower-case words",
		"plugins:\n- {name: watch, go: true}":                    "one of Sluice's own stages",
		"plugins:\n- {name: live-plan, go: true}":                "one of Sluice's own stages",
		"plugins:\n- {name: gate, go: true}":                     "one of Sluice's own stages",
		"plugins:\n- {name: p, go: true}\n- {name: p, go: true}": "line 3: p comes twice",
		"plugins:\n- {name: built, process: true}":               `needs "go: true"`,
		"plugins:\n- {name: p, krm: {}}":                         "krm needs a command",
		"plugins:\n- {name: p, krm: {command: [a], env: [A=b]}}": "without values",
		"plugins:\n- {name: p, go: true, only: []}":              "only is empty",
		"plugins:\n- {name: p, go: true, only: [shop]}":          `"shop" is no pattern`,

		policies + "{name: b, expression: 'object.a =='}":        "line 5: the policy b: ERROR",
		policies + "{name: b, expression: 'item.a == 1'}":        "undeclared reference to 'item'",
		policies + "{name: b, expression: '1 + 1'}":              "not bool",
		policies + "{name: b, expression: 'true', kinds: ['*']}": `"*" is not a kind`,
		policies + "{name: b}":                                   "it needs an expression",
		policies + "{name: b, expression: 'true', action: deny}": "action is refuse, warn or note",
		policies + "{name: b, expression: 'true', each: [spec]}": "not a JSON pointer",
	} {
		_, err := loadPlugins(t, text, compiledPlugin("built", ""))
		require.ErrorContains(t, err, "plugins.yaml: ", text)
		require.ErrorContains(t, err, want, text)
	}
}

func TestOrderAndDigestOfPlugins(t *testing.T) {
	const file = "plugins: [{name: p, process: true}, {name: a, go: true"
	loaded, err := loadPlugins(t, file+"}]", compiledPlugin("a", "1"), compiledPlugin("b", ""))
	require.NoError(t, err)
	require.Equal(t, []stages.Name{"b", "p", "a"}, loaded.Names())

	for _, c := range []struct {
		more, version string
		same          bool
	}{{", timeout: 1m, concurrency: 1", "1", true}, {"", "2", false}, {", config: {a: 1}", "1", false}, {", secrets: true", "1", false}} {
		other, err := loadPlugins(t, file+c.more+"}]", compiledPlugin("a", c.version))
		require.NoError(t, err)
		require.Equal(t, c.same, other[1].Digest == loaded[2].Digest, c)
	}
}
