package fence

import (
	"context"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/test/kit/controlplane"
	"github.com/sluice-gitops/sluice/test/kit/suite"
)

func configMap(name, value string) *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "v1", "kind": "ConfigMap", "metadata": map[string]any{"namespace": "default", "name": name}, "data": map[string]any{"value": value},
	}}
}

func apply(t *testing.T, with client.Client, name, value string) error {
	return with.Patch(t.Context(), configMap(name, value), client.Apply, client.ForceOwnership, client.FieldOwner("test")) //nolint:staticcheck // as ssa does
}

// read returns "" for an object that does not exist.
func read(t *testing.T, with client.Client, name string) string {
	object := configMap(name, "")
	require.NoError(t, client.IgnoreNotFound(with.Get(t.Context(), client.ObjectKeyFromObject(object), object)))
	value, _, _ := unstructured.NestedString(object.Object, "data", "value")
	return value
}

func TestWriter(t *testing.T) {
	suite.NeedsPrograms(t)
	plane, err := controlplane.Start(t.TempDir())
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, plane.Stop()) })
	other := plane.Client
	writer := func(admitted func(look int) error) *Writer {
		looks := 0
		return &Writer{Client: other, versions: map[identity]version{}, checkAdmitted: func(context.Context) error {
			looks++
			return admitted(looks)
		}}
	}

	for name, story := range map[string]struct{ before, newer string }{
		"changed": {"old", "newer"}, "created": {"", "newer"}, "pruned": {"old", ""},
	} {
		t.Run("a write that stalls after its look leaves alone what a newer run has "+name, func(t *testing.T) {
			if story.before != "" {
				require.NoError(t, apply(t, other, name, story.before))
			}
			w := writer(func(look int) error {
				switch {
				case look > 1:
					return stages.ErrSuperseded
				case story.newer == "":
					return other.Delete(t.Context(), configMap(name, ""))
				}
				return apply(t, other, name, story.newer)
			})
			require.Equal(t, story.before, read(t, w, name))
			require.ErrorIs(t, apply(t, w, name, "stale"), stages.ErrSuperseded)
			require.Equal(t, story.newer, read(t, other, name))
		})
	}

	t.Run("a run that is no longer admitted deletes nothing", func(t *testing.T) {
		require.NoError(t, apply(t, other, "kept", "newer"))
		w, live := writer(func(int) error { return stages.ErrSuperseded }), configMap("kept", "")
		require.NoError(t, w.Get(t.Context(), client.ObjectKeyFromObject(live), live))
		require.ErrorIs(t, w.Delete(t.Context(), live), stages.ErrSuperseded)
		require.Equal(t, "newer", read(t, other, "kept"))
	})

	t.Run("a controller that always writes first cannot keep an admitted run out", func(t *testing.T) {
		w := writer(func(look int) error { return apply(t, other, "hot", strconv.Itoa(look)) })
		read(t, w, "hot")
		require.NoError(t, apply(t, w, "hot", "wanted"))
		require.Equal(t, "wanted", read(t, other, "hot"))
	})
}
