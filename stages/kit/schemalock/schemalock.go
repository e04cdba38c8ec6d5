// Package schemalock guards kyaml's OpenAPI schema, which is global to the process. kyaml reads the
// schema without a lock, even to tell whether a kind has a namespace. Call [Share] before using kyaml.
package schemalock

import (
	"sync"

	"sigs.k8s.io/kustomize/kyaml/openapi"
)

var users sync.RWMutex

// Share loads the built-in schema if necessary, and keeps it unchanged until release is called.
func Share() (release func()) {
	users.RLock()
	openapi.Schema()
	return users.RUnlock
}

// Own gives the caller exclusive use of the schema, so that it can add to it. Release removes the additions.
func Own() (release func()) {
	users.Lock()
	openapi.Schema()
	return func() {
		openapi.ResetOpenAPI()
		users.Unlock()
	}
}
