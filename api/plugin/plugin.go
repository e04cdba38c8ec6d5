// Package plugin is the contract of a stage that a user adds between postbuild
// and apply. Its JSON is what a plug-in in another process reads and writes.
// docs/guides/plugins.md is the manual.
package plugin

import (
	"context"
	"encoding/json"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Plugin is a stage for cli.Main.
type Plugin struct {
	// Name names the stage in the configuration, the log and blame.
	Name string
	// Version is any text. When it changes, every Kustomization renders again.
	Version string
	// Run is called for many runs at once, and perhaps twice for one. Its
	// context ends at the timeout. An error fails the run.
	Run func(context.Context, Request) (Response, error)
}

// Request is one render.
type Request struct {
	// Namespace and Name are the Kustomization's. All members of a Fleet are
	// named fleet.FLEET, and for a folder that no Kustomization renders both are ".".
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	// Config is the plug-in's "config" in the operator's file, if it has one.
	Config json.RawMessage `json:"config,omitempty"`
	// Objects are the plug-in's own copy. The values of Secrets are stand-ins,
	// unless the operator allows more.
	Objects []*unstructured.Unstructured `json:"objects"`
}

// Response is what a plug-in makes of a render. The zero value lets it pass as it is.
type Response struct {
	// Objects, unless nil, take the place of all of the request's. Leaving one out
	// fails the run, unless the plug-in's entry has "removes: true".
	Objects  []*unstructured.Unstructured `json:"objects,omitzero"`
	Findings []Finding                    `json:"findings,omitempty"`
	// Refusal, unless empty, says why the run must not be applied.
	Refusal string `json:"refusal,omitempty"`
}

// Finding is something that the author of a render would want to know. It stops no run.
type Finding struct {
	Message string `json:"message"`
	Fix     string `json:"fix,omitempty"`
	// Code is the kind of finding, in lower-case words with dashes between.
	Code string `json:"code,omitempty"`
	// Note keeps it out of the status and of check's exit status. Otherwise it is a warning.
	Note bool `json:"note,omitempty"`
	// Object is Kind/namespace/name or Kind/name, and Field a JSON pointer into
	// it. They place the finding at the line that wrote the field.
	Object string `json:"object,omitempty"`
	Field  string `json:"field,omitempty"`
}
