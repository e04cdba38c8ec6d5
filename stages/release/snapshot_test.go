package release

import (
	"encoding/json"
	"os"
	"testing"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/stretchr/testify/require"
)

// The digests are those that the code of helm-controller 1.6.3 works out for the record.
func TestDigestsAreHelmControllers(t *testing.T) {
	text, err := os.ReadFile("testdata/record.json")
	require.NoError(t, err)
	var stored revision
	require.NoError(t, json.Unmarshal(text, &stored))

	snapshot := updateSnapshot(&helmv2.Snapshot{}, &stored)
	require.Equal(t, "sha256:1bf6ce31b9bba1277a609fe14fb249955458d3172c3029ea3e8051daf2db5048", snapshot.Digest)
	require.Equal(t, "sha256:48f499112d5984abe9bc2c5907ad3b7aaa7cd058dd9d47121abcddf551209c30", snapshot.ConfigDigest)
	require.Equal(t, "sha256:d6fc45c00d94db0633273f612e61bde40bbd1f07b01a94a126b4b565dd1de21d", stored.digest("sha256:abc"))

	stored.Config, stored.Hooks = map[string]any{}, stored.Hooks[1:]
	require.Equal(t, "sha256:65f80cef04ab0cc346cf9f95a51448940b04c88c21991aa43e6288c5982904b3", stored.digest(""), "with no values, and no hook but a test")
}
