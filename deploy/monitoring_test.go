package deploy_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/sluice-gitops/sluice/test/kit/suite"
)

func promtool(t *testing.T, files map[string][]byte, args ...string) {
	t.Helper()
	suite.NeedsPrograms(t)
	command := exec.CommandContext(t.Context(), "promtool", args...)
	command.Dir = t.TempDir()
	for name, content := range files {
		require.NoError(t, os.WriteFile(filepath.Join(command.Dir, name), content, 0o600))
	}
	output, err := command.CombinedOutput()
	require.NoError(t, err, "%s", output)
}

func read(t *testing.T, path string) []byte {
	t.Helper()
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	return content
}

func TestAlertsFireWhenTheyAreDue(t *testing.T) {
	var rule struct{ Spec json.RawMessage }
	require.NoError(t, yaml.Unmarshal(read(t, "monitoring/rules.yaml"), &rule))
	tests := read(t, "monitoring/testdata/rules_test.yaml")
	for _, alert := range regexp.MustCompile(`"alert":"(\w+)"`).FindAllSubmatch(rule.Spec, -1) {
		require.Contains(t, string(tests), fmt.Sprintf("- alertname: %s\n", alert[1]), "each alert has a test in which it fires")
	}
	promtool(t, map[string][]byte{"rules.yaml": rule.Spec, "tests.yaml": tests}, "test", "rules", "tests.yaml")
}

func TestTheDashboardsQueriesParse(t *testing.T) {
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	require.NoError(t, json.Unmarshal(read(t, "monitoring/dashboard.json"), &dashboard))
	require.NotEmpty(t, dashboard.Panels)
	rules := "groups:\n- name: dashboard\n  rules:\n"
	for i, panel := range dashboard.Panels {
		require.NotEmpty(t, panel.Targets)
		for j, target := range panel.Targets {
			rules += fmt.Sprintf("  - {record: panel_%d_%d, expr: %q}\n", i, j, strings.ReplaceAll(target.Expr, "$__rate_interval", "5m"))
		}
	}
	promtool(t, map[string][]byte{"rules.yaml": []byte(rules)}, "check", "rules", "rules.yaml")
}
