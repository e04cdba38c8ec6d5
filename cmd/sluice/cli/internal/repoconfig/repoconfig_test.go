package repoconfig

import (
	"encoding/json"
	"maps"
	"os"
	"regexp"
	"slices"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"
)

const schemaFile = "../../../../../deploy/schemas/sluice.json"

func fieldsOf[T any](t *testing.T, value T) (fields map[string]json.RawMessage) {
	encoded, err := json.Marshal(value)
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(encoded, &fields))
	return fields
}

func TestTheSchemaHasTheFieldsOfTheFile(t *testing.T) {
	text, err := os.ReadFile(schemaFile)
	require.NoError(t, err)
	var schema struct {
		Properties map[string]struct {
			Items struct{ Properties map[string]json.RawMessage }
		}
	}
	require.NoError(t, json.Unmarshal(text, &schema))
	require.ElementsMatch(t, slices.Collect(maps.Keys(fieldsOf(t, File{}))), slices.Collect(maps.Keys(schema.Properties)))
	require.ElementsMatch(t, slices.Collect(maps.Keys(fieldsOf(t, Cluster{}))), slices.Collect(maps.Keys(schema.Properties["clusters"].Items.Properties)))
}

func TestTheManualsExampleIsValid(t *testing.T) {
	page, err := os.ReadFile("../../../../../docs/guides/pull-requests.md")
	require.NoError(t, err)
	example := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindSubmatch(page)[1]
	file, err := Parse(example)
	require.NoError(t, err)
	require.Len(t, file.Clusters, 2)

	schema, err := jsonschema.NewCompiler().Compile(schemaFile)
	require.NoError(t, err)
	var document map[string]any
	require.NoError(t, yaml.Unmarshal(example, &document))
	require.NoError(t, schema.Validate(document))
	document["cluster"] = true
	require.ErrorContains(t, schema.Validate(document), "'cluster' not allowed")
}

func TestValuesStayAsWritten(t *testing.T) {
	file, err := Parse([]byte("\ufeffkubeVersion: 1.30\r\nvariables: {a: 1.10, b: no, n: 007}\r\nclusters: [{path: ./x/, name: 01, variables: {b: yes}}]"))
	require.NoError(t, err)
	settings := file.With(file.Clusters[0].Settings)
	require.Equal(t, "1.30", settings.KubeVersion)
	require.Equal(t, map[string]string{"a": "1.10", "b": "yes", "n": "007"}, settings.Variables)
	require.Equal(t, []string{"x", "01"}, []string{file.Clusters[0].Path, file.Clusters[0].Name})
}

func TestBadInput(t *testing.T) {
	for text, want := range map[string]string{
		"clusters:\n- path: a\n  values: {}":    `line 3: unknown field "clusters[0].values"`,
		"clusters:\n- name: a":                  "line 2: a cluster needs a path",
		"clusters: [{path: a},\n  {path: ./a}]": "line 2: the cluster a comes twice",
		"ignore: a":                             "line 1: ignore cannot be of type string",
		"clusters:\n- path: a\n  charts: [b]":   "clusters.charts cannot be of type array",
		"- a":                                   "line 1: it must be a map",
		"root: a\nroot: b":                      "line 2",
	} {
		_, err := Parse([]byte(text))
		require.ErrorContains(t, err, want, text)
	}
}
