package release_test

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/stages/kit/helmspec"
	"github.com/sluice-gitops/sluice/test/kit/chartrepo"
)

func TestOpenAPIIsReadOnceAndAnUnknownFieldIsStillRefused(t *testing.T) {
	w := newWorld(t, appChart("1.0.0", chartrepo.Files{
		"templates/typo.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: typo}\n{{ .Values.field }}: {a: b}\n",
	}), "values: {field: data}")
	var reads atomic.Int64
	w.trouble.Store(new(func(request *http.Request) error {
		if strings.HasPrefix(request.URL.Path, "/openapi/") {
			reads.Add(1)
		}
		return nil
	}))
	w.did(w.run(), atInterval, installed)
	require.Positive(t, reads.Swap(0))

	w.edit("values: {field: dta}")
	require.ErrorContains(t, w.did(w.run(), helmspec.NextNever, notUpgraded).err, "dta")
	require.Zero(t, reads.Load())
}
