package release_test

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func isListOfSecrets(request *http.Request) bool {
	return request.Method == http.MethodGet && strings.HasSuffix(request.URL.Path, "/secrets")
}

func TestAnUpgradeListsItsRecordsBeforeAndAfter(t *testing.T) {
	w := newWorld(t, appChart("1.0.0", nil), "maxHistory: 2")
	w.did(w.run(), atInterval, installed)
	var lists atomic.Int64
	w.trouble.Store(new(func(request *http.Request) error {
		if isListOfSecrets(request) {
			lists.Add(1)
		}
		return nil
	}))
	for _, greeting := range []string{"second", "third"} { // the third also drops a record
		w.edit("values: {greeting: " + greeting + "}")
		job := w.render()
		lists.Store(0)
		w.did(w.apply(job), atInterval, upgraded)
		require.EqualValues(t, 2, lists.Load())
	}
	var records corev1.SecretList
	require.NoError(t, plane.Client.List(t.Context(), &records, client.InNamespace(w.namespace), client.MatchingLabels{"owner": "helm"}))
	var kept []string
	for _, record := range records.Items {
		kept = append(kept, record.Labels["version"]+" "+record.Labels["status"])
	}
	require.Equal(t, []string{"2 superseded", "3 deployed"}, kept)
}
