// Package schema validates objects as an API server would, with no cluster. It knows the kinds of Kubernetes and
// of Flux, and those of the CRDs that it is given. Start at [New] and [Catalog.Validate].
//
// It reports only what a server is sure to refuse or drop, so it misses some of a server's refusals.
package schema

import (
	"embed"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	ssautil "github.com/fluxcd/pkg/ssa/utils"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	runtimeschema "k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/sluice-gitops/sluice/deploy"
)

// otherFluxCRDs are those of the Flux controllers that go on running beside Sluice.
//
//go:embed flux/*.yaml
var otherFluxCRDs embed.FS

// Catalog has the schemas of one cluster. It is not safe for concurrent use.
type Catalog struct {
	kubernetes *builtins
	// embedded has the CRDs in the program that have been parsed, by file.
	embedded map[string]*definition
	// given has the CRDs of the user's by group. A later one wins.
	given map[string][]*definition
}

// New returns the catalog of a cluster that runs Sluice on a version of Kubernetes, such as 1.34.0. The version must be valid, or empty for the newest.
func New(kubeVersion string) *Catalog {
	return &Catalog{kubernetes: newBuiltins(kubeVersion), embedded: map[string]*definition{}, given: map[string][]*definition{}}
}

// With returns a catalog that also has the CRDs among objects.
func (c *Catalog) With(objects []*unstructured.Unstructured) *Catalog {
	extended := &Catalog{kubernetes: c.kubernetes, embedded: c.embedded, given: map[string][]*definition{}}
	for group, definitions := range c.given {
		extended.given[group] = slices.Clone(definitions)
	}
	for _, object := range objects {
		if isCRD(object) {
			added := newDefinition(object)
			extended.given[added.kind.Group] = append(extended.given[added.kind.Group], added)
		}
	}
	return extended
}

// ReadCRDs returns the CRDs in the YAML and JSON files in and below dir.
func ReadCRDs(dir string) (crds []*unstructured.Unstructured, _ error) {
	err := filepath.WalkDir(dir, func(file string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || !slices.Contains([]string{".yaml", ".yml", ".json"}, filepath.Ext(file)) {
			return err
		}
		text, err := os.ReadFile(file)
		if err != nil {
			return err
		}
		objects, err := ssautil.ReadObjects(strings.NewReader(strings.TrimPrefix(string(text), "\ufeff")))
		if err != nil && strings.Contains(string(text), crdKind) {
			return fmt.Errorf("%s: %w", file, err)
		}
		crds = append(crds, slices.DeleteFunc(objects, func(object *unstructured.Unstructured) bool { return !isCRD(object) })...)
		return nil
	})
	if err == nil && len(crds) == 0 {
		err = fmt.Errorf("no file in %s has a %s", dir, crdKind)
	}
	return crds, err
}

// definitionsOf returns the CRDs of a kind, the one that counts first. Sluice installs its own over a repository's.
func (c *Catalog) definitionsOf(kind runtimeschema.GroupKind) []*definition {
	given := slices.Clone(c.given[kind.Group])
	slices.Reverse(given)
	all := slices.Concat(c.readEmbedded(deploy.CRDs, "crds", kind), given, c.readEmbedded(otherFluxCRDs, "flux", kind))
	return slices.DeleteFunc(all, func(d *definition) bool { return d.kind != kind })
}

// readEmbedded parses only the files that may have the kind, by their names. An empty kind or group stands for any.
func (c *Catalog) readEmbedded(files embed.FS, dir string, kind runtimeschema.GroupKind) (found []*definition) {
	entries, _ := files.ReadDir(dir) // it is embedded
	stem := strings.TrimSuffix(strings.ToLower(kind.Kind), "y")
	for _, entry := range entries {
		file := path.Join(dir, entry.Name())
		if !strings.Contains(file, kind.Group) || !strings.Contains(file, stem) {
			continue
		}
		if c.embedded[file] == nil {
			text, _ := files.ReadFile(file)
			crd, _ := ssautil.ReadObject(strings.NewReader(string(text))) // a test reads each
			c.embedded[file] = newDefinition(crd)
			allowOperatorKinds(c.embedded[file])
		}
		if kind.Group == "" || c.embedded[file].kind.Group == kind.Group {
			found = append(found, c.embedded[file])
		}
	}
	return found
}

// allowOperatorKinds lets an Alert or a Receiver name Flux Operator's kinds, as that operator's CRDs do.
func allowOperatorKinds(d *definition) {
	for _, schema := range d.served {
		for _, list := range []string{"eventSources", "resources"} {
			kind := fieldsAt(schema, "/properties/spec/properties/"+list+"/items/properties/kind")
			if known, isEnum := kind["enum"].([]any); isEnum {
				kind["enum"] = append(known, "FluxInstance", "ResourceSet", "ResourceSetInputProvider")
			}
		}
	}
}

// Kinds lists all kinds that the catalog knows.
func (c *Catalog) Kinds() (kinds []string) {
	for kind := range c.kubernetes.types {
		kinds = append(kinds, kind.Kind)
	}
	for _, d := range append(slices.Concat(slices.Collect(maps.Values(c.given))...), c.builtInCRDs("")...) {
		kinds = append(kinds, d.kind.Kind)
	}
	return kinds
}

// builtInCRDs returns the CRDs in the program, of any group, that may be for a kind. An empty kind stands for all.
func (c *Catalog) builtInCRDs(kind string) []*definition {
	anyGroup := runtimeschema.GroupKind{Kind: kind}
	return slices.Concat(c.readEmbedded(deploy.CRDs, "crds", anyGroup), c.readEmbedded(otherFluxCRDs, "flux", anyGroup))
}

// kindsIn lists the known kinds of a group.
func (c *Catalog) kindsIn(group string) []string {
	if kinds := c.kubernetes.kindsIn(group); len(kinds) > 0 {
		return kinds
	}
	var kinds []string
	whole := runtimeschema.GroupKind{Group: group}
	for _, d := range slices.Concat(c.given[group], c.readEmbedded(deploy.CRDs, "crds", whole), c.readEmbedded(otherFluxCRDs, "flux", whole)) {
		kinds = append(kinds, d.kind.Kind)
	}
	return kinds
}
