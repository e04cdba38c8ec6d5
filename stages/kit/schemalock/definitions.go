package schemalock

import (
	"strings"

	openapiv2 "github.com/google/gnostic-models/openapiv2"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"k8s.io/kube-openapi/pkg/validation/spec"
	"sigs.k8s.io/kustomize/kyaml/openapi"
	"sigs.k8s.io/kustomize/kyaml/openapi/kubernetesapi"
)

// definitionsField is the number of "definitions" in the protobuf message of an OpenAPI document.
const definitionsField = 9

// loadDefinitions gives kyaml its built-in schema without the API's paths, which take most of the time to decode.
// kyaml reads from them only each kind's scope, which it also has in a table. After an error, kyaml loads the whole.
func loadDefinitions() {
	version := kubernetesapi.DefaultOpenAPI
	encoded := kubernetesapi.OpenAPIMustAsset[version]("kubernetesapi/" + strings.ReplaceAll(version, ".", "_") + "/swagger.pb")
	var document openapiv2.Document
	if err := proto.Unmarshal(findField(encoded, definitionsField), &document); err != nil {
		return
	}
	var swagger spec.Swagger
	if _, err := swagger.FromGnostic(&document); err != nil || len(swagger.Definitions) == 0 {
		return
	}
	openapi.SuppressBuiltInSchemaUse()
	openapi.AddDefinitions(swagger.Definitions)
}

// findField returns a protobuf message that has only the wanted field of message.
func findField(message []byte, wanted protowire.Number) []byte {
	for {
		number, _, size := protowire.ConsumeField(message)
		switch {
		case size < 0:
			return nil
		case number == wanted:
			return message[:size]
		}
		message = message[size:]
	}
}
