// Package schemalock guards kyaml's OpenAPI schema, which is global to the process. kyaml reads the
// schema without a lock, even to tell whether a kind has a namespace. Call [Share] before using kyaml.
package schemalock

import (
	"sync"
	"sync/atomic"

	"sigs.k8s.io/kustomize/kyaml/openapi"
)

// shared stands for kyaml's global state.
var shared struct {
	sync.RWMutex
	loaded atomic.Bool
	// loading lets only one caller of Share wait for the write lock. Another would block those that share by then.
	loading sync.Mutex
}

// Share loads the built-in schema if necessary, and keeps it unchanged until release is called.
func Share() (release func()) {
	shared.RLock()
	for !shared.loaded.Load() {
		shared.RUnlock()
		load()
		shared.RLock()
	}
	openapi.Schema() // a library may have reset it
	return shared.RUnlock
}

// ShareScopes is [Share] for a caller that only asks whether a kind has a namespace. kyaml has a table
// for that, so nothing is loaded. Do not call Share before release.
func ShareScopes() (release func()) {
	shared.RLock()
	return shared.RUnlock
}

// Own gives the caller exclusive use of the schema, so that it can add to it. Release removes the additions.
func Own() (release func()) {
	lockLoaded()
	return func() {
		openapi.ResetOpenAPI()
		shared.loaded.Store(false)
		shared.Unlock()
	}
}

func load() {
	shared.loading.Lock()
	defer shared.loading.Unlock()
	if !shared.loaded.Load() {
		lockLoaded()
		shared.Unlock()
	}
}

func lockLoaded() {
	shared.Lock()
	if !shared.loaded.Load() {
		loadDefinitions()
		shared.loaded.Store(true)
	}
	openapi.Schema()
}
