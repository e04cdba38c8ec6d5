package plainyaml

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"
	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"
	"sigs.k8s.io/yaml"
)

const benchDeployment = `apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  labels: {app: web}
spec:
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      serviceAccountName: web
      containers:
        - name: web
          image: example.com/web:1.0
          envFrom:
            - configMapRef: {name: web}
`

// BenchmarkConversions compares each conversion of one Deployment with the library call that it replaces.
func BenchmarkConversions(b *testing.B) {
	node := kyaml.MustParse(benchDeployment)
	var object map[string]any
	require.NoError(b, yaml.Unmarshal([]byte(benchDeployment), &object))
	for _, conversion := range []struct {
		name string
		run  func() (ok bool)
	}{
		{"node to JSON/plainyaml", func() bool {
			document, ok := Document(node.YNode())
			return ok && succeeded(json.Marshal(document))
		}},
		{"node to JSON/library", func() bool { return succeeded(node.MarshalJSON()) }},
		{"value to node/plainyaml", func() bool {
			_, ok := Node(object)
			return ok
		}},
		{"value to node/library", func() bool { return succeeded(kyaml.FromMap(object)) }},
		{"value to text/plainyaml", func() bool { return succeeded(new(Encoder).Encode(object)) }},
		{"value to text/library", func() bool { return succeeded(yaml.Marshal(object)) }},
	} {
		b.Run(conversion.name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if !conversion.run() {
					b.Fatal("the conversion failed")
				}
			}
		})
	}
}

func succeeded[T any](_ T, err error) bool { return err == nil }
