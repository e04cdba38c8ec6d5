// Package format1 checks that this build reads all that a release of format 1 has stored.
// testdata/README.md describes the files.
package format1

import (
	"archive/zip"
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/rogpeppe/go-internal/testscript"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"sigs.k8s.io/yaml"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/cmd/sluice/cli"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"sluice": func() { cli.Main() }})
}

// Each script starts with a copy of the data folder in ./data, and finds the other files in $FIXTURES.
func TestScripts(t *testing.T) {
	fixtures, err := filepath.Abs("testdata")
	require.NoError(t, err)
	testscript.Run(t, testscript.Params{
		Dir: "scripts",
		Setup: func(env *testscript.Env) error {
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			env.Setenv("FIXTURES", fixtures)
			archive, err := zip.OpenReader(filepath.Join(fixtures, "data.zip"))
			if err != nil {
				return err
			}
			defer archive.Close()
			return os.CopyFS(filepath.Join(env.WorkDir, "data"), archive)
		},
	})
}

func TestStatusesDecodeWhole(t *testing.T) {
	scheme := runtime.NewScheme()
	require.NoError(t, api.AddToScheme(scheme))
	require.NoError(t, sourcev1.AddToScheme(scheme))
	decoder := serializer.NewCodecFactory(scheme, serializer.EnableStrict).UniversalDeserializer()
	files, err := filepath.Glob("testdata/objects/*.yaml")
	require.NoError(t, err)
	require.NotEmpty(t, files)
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) {
			saved, err := os.ReadFile(file)
			require.NoError(t, err)
			object, _, err := decoder.Decode(saved, nil, nil)
			require.NoError(t, err)
			encoded, err := json.Marshal(object)
			require.NoError(t, err)
			require.Equal(t, statusOf(t, saved), statusOf(t, encoded))
		})
	}
}

func statusOf(t *testing.T, encoded []byte) map[string]any {
	t.Helper()
	var object struct{ Status map[string]any }
	require.NoError(t, yaml.Unmarshal(encoded, &object))
	require.NotEmpty(t, object.Status)
	dropNulls(object.Status)
	return object.Status
}

// dropNulls removes the fields that are null, as the API server does.
func dropNulls(value any) {
	switch value := value.(type) {
	case map[string]any:
		for name, field := range value {
			if field == nil {
				delete(value, name)
			}
			dropNulls(field)
		}
	case []any:
		for _, item := range value {
			dropNulls(item)
		}
	}
}
