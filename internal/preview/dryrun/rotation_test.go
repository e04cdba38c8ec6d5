package dryrun

import (
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

func TestAnApplyMayPredateASecret(t *testing.T) {
	const (
		applied  = `history: [{lastReconciled: "2025-01-01T12:00:10Z", lastReconciledDuration: 10.5s, lastReconciledStatus: ReconciliationSucceeded}]`
		deployed = `history: [{lastDeployed: "2025-01-02T00:00:00Z", status: failed}, {lastDeployed: "2025-01-01T12:00:00Z", status: deployed}]`
		ready    = `{status: {conditions: [{type: Ready, status: "True"}], ` + applied + `}}`
		failing  = `{status: {conditions: [{type: Ready, status: "False"}], ` + applied + `}}`
	)
	written := func(at, field string) *unstructured.Unstructured {
		return &unstructured.Unstructured{Object: parse(t, `{metadata: {managedFields: [{time: "2025-01-01T`+at+`Z", fieldsV1: {"f:`+field+`": {}}}]}}`)}
	}
	for name, test := range map[string]struct {
		owner  string
		secret *unstructured.Unstructured
		want   bool
	}{
		"changed before the apply":         {failing, written("11:00:00", "data"), false},
		"changed during the apply":         {ready, written("12:00:05", "data"), true},
		"only labelled since":              {ready, written("13:00:00", "metadata"), false},
		"in the same second, and applied":  {ready, written("12:00:00", "data"), false},
		"in the same second, and failing":  {failing, written("12:00:00", "data"), true},
		"missing, and applied without":     {ready, nil, false},
		"missing while suspended":          {"{spec: {suspend: true}}", nil, true},
		"changed after a release's deploy": {"{status: {" + deployed + "}}", written("13:00:00", "stringData"), true},
	} {
		last, err := lastApplyOf(&unstructured.Unstructured{Object: parse(t, test.owner)})
		require.NoError(t, err, name)
		require.Equal(t, test.want, last.mayPredate(test.secret), name)
	}
}
