package helm

import (
	"log"
	"log/slog"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"helm.sh/helm/v4/pkg/chart/common/util"
	releaseutil "helm.sh/helm/v4/pkg/release/v1/util"
)

func TestOnlyHelmIsSilenced(t *testing.T) {
	defer log.SetOutput(log.Writer())
	var out strings.Builder
	makeHelmLog := func() {
		util.CoalesceTables(map[string]any{"key": map[string]any{}}, map[string]any{"key": "first-secret"})
		_, _, err := releaseutil.SortManifests(map[string]string{"a.yaml": "metadata: {annotations: {helm.sh/hook: second-secret}}"}, nil, nil)
		require.NoError(t, err)
	}
	log.SetOutput(&out)
	makeHelmLog()
	require.Regexp(t, "first-secret.*\n.*second-secret", out.String())

	out.Reset()
	log.SetOutput(helmFilter{&out})
	makeHelmLog()
	slog.Info("another's line")
	require.Regexp(t, "^[^\n]*another's line\n$", out.String())
}
