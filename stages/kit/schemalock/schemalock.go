// Package schemalock guards kyaml's OpenAPI schema, of which a process has one.
// kyaml reads it without a lock, even just to tell whether a kind has a namespace.
package schemalock

import (
	"sync"

	"sigs.k8s.io/kustomize/kyaml/openapi"
)

var users sync.RWMutex

// Share loads the built-in schema if need be, and keeps it until release is called.
func Share() (release func()) {
	users.RLock()
	openapi.Schema()
	return users.RUnlock
}

// Own lets the caller alone add to the built-in schema. Release undoes what it added.
func Own() (release func()) {
	users.Lock()
	openapi.Schema()
	return func() {
		openapi.ResetOpenAPI()
		users.Unlock()
	}
}
