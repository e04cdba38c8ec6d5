package deploy_test

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	ssautil "github.com/fluxcd/pkg/ssa/utils"
	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

func TestSchemasTakeTheExamplesAndNoMisspeltField(t *testing.T) {
	files, err := filepath.Glob("../docs/examples/*/*/*.yaml")
	require.NoError(t, err)
	kinds := map[string]bool{}
	for _, file := range files {
		text, err := os.ReadFile(file)
		require.NoError(t, err)
		if !bytes.Contains(text, []byte("\nkind: ")) {
			continue // a chart's own file
		}
		objects, err := ssautil.ReadObjects(bytes.NewReader(text))
		require.NoError(t, err, file)
		for _, object := range objects {
			kind := object.GroupVersionKind()
			if !strings.HasSuffix(kind.Group, "fluxcd.io") && kind.Group != "sluice.gitops" {
				continue
			}
			schema, err := jsonschema.NewCompiler().Compile(filepath.Join("schemas", kind.Group, strings.ToLower(kind.Kind)+"_"+kind.Version+".json"))
			require.NoError(t, err)
			require.NoError(t, schema.Validate(object.Object), file)
			require.NoError(t, unstructured.SetNestedField(object.Object, true, "spec", "suspended"))
			require.ErrorContains(t, schema.Validate(object.Object), "'suspended' not allowed", file)
			kinds[kind.Kind] = true
		}
	}
	require.Subset(t, kinds, map[string]bool{"Kustomization": true, "HelmRelease": true, "Fleet": true})
}
