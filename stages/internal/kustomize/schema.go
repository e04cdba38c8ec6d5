package kustomize

import (
	"errors"
	"fmt"

	"sigs.k8s.io/kustomize/kyaml/openapi"

	"github.com/sluice-gitops/sluice/stages/kit/schemalock"
)

// errNeedsOwnSchema restarts a render that has met an openapi field.
var errNeedsOwnSchema = errors.New("this render needs its own OpenAPI schema")

// schema is a kustomization's openapi field, and the file that it names.
type schema struct {
	Field   map[string]string `json:"field"`
	Content []byte            `json:"content"`
}

// withSchema calls attempt with the shared schema. If attempt returns errNeedsOwnSchema, it is called
// again with exclusive use of the schema.
func withSchema(attempt func(ownsSchema bool) error) error {
	if err := shareSchema(attempt); !errors.Is(err, errNeedsOwnSchema) {
		return err
	}
	defer schemalock.Own()() // as in Flux, a custom schema adds to the built-in one
	return attempt(true)
}

func shareSchema(attempt func(ownsSchema bool) error) error {
	defer schemalock.Share()()
	return attempt(false)
}

// adoptSchema applies a kustomization's openapi field. The first such field of a build wins.
func (r *Render) adoptSchema(l *level) error {
	field := l.Kustomization.OpenAPI
	wanted := &schema{Field: field}
	if name, ok := field["path"]; ok {
		var err error
		wanted.Content, err = r.loader(l).Load(name)
		if err != nil {
			return l.place("openapi").wrap(err)
		}
	} else if field["version"] == "" {
		return nil
	}
	if r.schema != nil {
		return nil
	}
	if err := r.useSchema(wanted); err != nil {
		return l.place("openapi").wrap(err)
	}
	return nil
}

func (r *Render) useSchema(wanted *schema) (err error) {
	if wanted == nil {
		return nil
	}
	if !r.ownsSchema {
		return errNeedsOwnSchema
	}
	defer func() {
		if value := recover(); value != nil { // how kyaml reports an invalid schema
			err = fmt.Errorf("%v", value)
		}
	}()
	r.schema = wanted
	if err := openapi.SetSchema(wanted.Field, wanted.Content, true); err != nil {
		return err
	}
	openapi.Schema()
	return nil
}
