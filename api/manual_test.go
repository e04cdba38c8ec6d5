package api_test

import (
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// row has fields in its first cell, and a verdict in its second.
var row = regexp.MustCompile("(?m)^\\| (`[^|]*) \\| (?:same|different|refused) \\|")

func TestEveryFieldOfFluxHasARow(t *testing.T) {
	page, err := os.ReadFile("../docs/reference/flux.md")
	require.NoError(t, err)
	for _, kind := range []reflect.Type{
		reflect.TypeFor[kustomizev1.Kustomization](), reflect.TypeFor[sourcev1.GitRepository](),
		reflect.TypeFor[sourcev1.OCIRepository](), reflect.TypeFor[sourcev1.Bucket](), reflect.TypeFor[sourcev1.ExternalArtifact](),
		reflect.TypeFor[sourcev1.HelmRepository](), reflect.TypeFor[sourcev1.HelmChart](), reflect.TypeFor[helmv2.HelmRelease](),
	} {
		_, section, _ := strings.Cut(string(page), "\n## "+kind.Name()+"\n")
		section, _, _ = strings.Cut(section, "\n## ")
		documented := map[string]bool{}
		for _, match := range row.FindAllStringSubmatch(section, -1) {
			for _, field := range named(match[1]) {
				documented[field] = true
			}
		}
		for _, field := range leaves(kind, "") {
			assert.True(t, documented[field], "docs/reference/flux.md has no row for %s of %s", field, kind.Name())
			delete(documented, field)
		}
		assert.Empty(t, documented, "%s has no such fields", kind.Name())
	}
}

// named reads a cell such as "`spec.ref.tag`, `.branch`", in which a leading dot marks a sibling.
func named(cell string) (fields []string) {
	var parent string
	for field := range strings.SplitSeq(strings.ReplaceAll(cell, "`", ""), ", ") {
		if strings.HasPrefix(field, ".") {
			field = parent + field
		} else if dot := strings.LastIndex(field, "."); dot > 0 {
			parent = field[:dot]
		}
		fields = append(fields, field)
	}
	return fields
}

// leaves lists the paths of the fields that Flux defines. A reference by name alone is one field.
func leaves(of reflect.Type, path string) (paths []string) {
	for of.Kind() == reflect.Pointer || of.Kind() == reflect.Slice {
		of = of.Elem()
	}
	if of.Kind() != reflect.Struct || !strings.Contains(of.PkgPath(), "fluxcd") || of.Name() == "LocalObjectReference" || isWhole(path) {
		return []string{path}
	}
	for field := range of.Fields() {
		switch name, _, _ := strings.Cut(field.Tag.Get("json"), ","); {
		case path == "" && (field.Name == "TypeMeta" || field.Name == "ObjectMeta"):
		case name == "":
			paths = append(paths, leaves(field.Type, path)...)
		default:
			paths = append(paths, leaves(field.Type, strings.TrimPrefix(path+"."+name, "."))...)
		}
	}
	return paths
}

// isWhole marks the copies of structures that have rows of their own.
func isWhole(path string) bool {
	return strings.HasPrefix(path, "status.observed") || path == "status.includedArtifacts"
}
