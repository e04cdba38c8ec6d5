package stages

import (
	"context"
	"encoding/json"
	"go/ast"
	"go/parser"
	"go/token"
	"maps"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// Retention deletes every payload that no digests function returns. These tests find the fields of each
// slot's type that look like digests, set one at a time, and check that the function returns it.

const modulePath = "github.com/sluice-gitops/sluice/"

// A field looks like a digest if its name or its comment says so.
var (
	digestName    = regexp.MustCompile(`(?i)digest|tree|archive|layer|payload|blob`)
	digestComment = regexp.MustCompile(`(?i)digest`)
)

// notPayloads lists the fields that look like digests but name no payload, with what they hold.
var notPayloads = map[string]string{
	"helmspec.Released.Digest":          "a hash of the chart and the values",
	"api.DeletionFate.Render":           "it is only compared, and is the run's own objects",
	"api.Membership.Snapshot":           "what the same run keeps in its snapshot slot",
	"api.DeletionGroup.Digests":         "hashes of the names of objects",
	"stages.Plugin.Digest":              "a hash of the plug-in's configuration",
	"stages.Value.Layer":                "the name of a layer of Helm values",
	"stages.ValueUse.Layer":             "the name of a layer of Helm values",
	"helmspec.Release.ArtifactRevision": "a revision of the source",
	"sourcespec.Archive.Digest":         "the plain SHA-256 that the status shows",
	"sourcespec.Tarball.Digest":         "the plain SHA-256 of a download",
	"sourcespec.Version.Digest":         "the plain SHA-256 that the status showed",
}

func TestRetentionFindsEveryDigestInASlot(t *testing.T) {
	slots := maps.Clone(declared)
	slots[string(TraceSlot(Build))] = declaration{valueType: reflect.TypeFor[Trace]()}
	comments := fieldComments{}
	exempted := map[string]bool{}
	for slot, declaration := range slots {
		for _, field := range stringFields(declaration.valueType, nil) {
			kept, isKept := keptReference(t, slot, field)
			switch {
			case !field.looksLikeDigest(t, comments):
				require.False(t, isKept, "%s holds a digest, so its comment must say so", field)
			case notPayloads[field.String()] != "":
				require.False(t, isKept, "%s is in notPayloads, but the slot %s returns it", field, slot)
				exempted[field.String()] = true
			default:
				require.True(t, isKept, "retention would delete the payload that %s names in the slot %s: "+
					"return it from the slot's digests function, or add the field to notPayloads", field, slot)
				isTree := strings.Contains(field.name, "Tree")
				require.Equal(t, isTree, kept.Slot == treeSlotName, "%s: retention must open trees, and never a user's bytes", field)
			}
		}
	}
	require.ElementsMatch(t, slices.Collect(maps.Keys(notPayloads)), slices.Collect(maps.Keys(exempted)), "notPayloads has a stale entry")
}

func TestUserContentIsNeverSearched(t *testing.T) {
	nested, err := bytesAt("file").Nested(t.Context(), oneValue(`{"files": [{"digest": "of another tenant"}]}`))
	require.NoError(t, err)
	require.Empty(t, nested)
}

// keptReference stores a value in which only field is set, and returns the reference that retention finds in it.
func keptReference(t *testing.T, slot string, field stringField) (Reference, bool) {
	t.Helper()
	const digest = "hmac-sha256:0123"
	encoded, err := json.Marshal(field.fill(digest).Interface())
	require.NoError(t, err)
	nested, err := Reference{Slot: slot, Digest: "value"}.Nested(t.Context(), oneValue(encoded))
	require.NoError(t, err)
	i := slices.IndexFunc(nested, func(reference Reference) bool { return reference.Digest == digest })
	if i < 0 {
		return Reference{}, false
	}
	return nested[i], true
}

// oneValue is a [Content] that has the same value under every digest.
type oneValue []byte

func (v oneValue) Get(context.Context, string) ([]byte, error) { return v, nil }

func (oneValue) Put(context.Context, []byte) (string, error) { return "value", nil }

// stringField is a place for a string within some type.
type stringField struct {
	// owner and name are those of the innermost struct field. owner is nil if there is no struct.
	owner reflect.Type
	name  string
	// fill returns a value of the whole type, with text in that place and nothing else.
	fill func(text string) reflect.Value
}

func (f stringField) String() string {
	if f.owner == nil {
		return "the value"
	}
	return f.owner.String() + "." + f.name
}

func (f stringField) looksLikeDigest(t *testing.T, comments fieldComments) bool {
	if f.owner == nil {
		return false
	}
	return digestName.MatchString(f.name) || digestComment.MatchString(comments.of(t, f.owner, f.name))
}

// stringFields lists the places for a string in a type. It skips the structs of other modules, which
// cannot name Sluice's payloads. parents stops the recursion in a recursive type.
func stringFields(typ reflect.Type, parents []reflect.Type) (fields []stringField) {
	if slices.Contains(parents, typ) {
		return nil
	}
	parents = append(parents, typ)
	switch typ.Kind() {
	case reflect.String:
		return []stringField{{fill: func(text string) reflect.Value { return reflect.ValueOf(text).Convert(typ) }}}
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		for _, field := range stringFields(typ.Elem(), parents) {
			fillElement := field.fill
			field.fill = func(text string) reflect.Value { return containing(typ, fillElement(text)) }
			fields = append(fields, field)
		}
	case reflect.Struct:
		if strings.HasPrefix(typ.PkgPath(), modulePath) {
			return structStringFields(typ, parents)
		}
	}
	return fields
}

func structStringFields(typ reflect.Type, parents []reflect.Type) (fields []stringField) {
	for member := range typ.Fields() {
		if !member.IsExported() || member.Tag.Get("json") == "-" {
			continue
		}
		for _, field := range stringFields(member.Type, parents) {
			if field.owner == nil {
				field.owner = typ
				field.name = member.Name
			}
			fillMember := field.fill
			field.fill = func(text string) reflect.Value {
				value := reflect.New(typ).Elem()
				value.FieldByIndex(member.Index).Set(fillMember(text))
				return value
			}
			fields = append(fields, field)
		}
	}
	return fields
}

// containing returns a pointer, slice, array or map with one element.
func containing(typ reflect.Type, element reflect.Value) reflect.Value {
	value := reflect.New(typ).Elem()
	switch typ.Kind() {
	case reflect.Pointer:
		value.Set(reflect.New(typ.Elem()))
		value.Elem().Set(element)
	case reflect.Slice:
		value.Set(reflect.Append(value, element))
	case reflect.Array:
		value.Index(0).Set(element)
	case reflect.Map:
		value.Set(reflect.MakeMap(typ))
		value.SetMapIndex(reflect.Zero(typ.Key()), element)
	}
	return value
}

// fieldComments caches the comments of struct fields, by package path and then by Type.Field.
type fieldComments map[string]map[string]string

func (c fieldComments) of(t *testing.T, owner reflect.Type, field string) string {
	pkg := owner.PkgPath()
	if c[pkg] == nil {
		c[pkg] = parseFieldComments(t, filepath.Join("..", strings.TrimPrefix(pkg, modulePath)))
	}
	return c[pkg][owner.Name()+"."+field]
}

func parseFieldComments(t *testing.T, dir string) map[string]string {
	paths, err := filepath.Glob(filepath.Join(dir, "*.go"))
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	comments := map[string]string{}
	for _, path := range paths {
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.ParseComments)
		require.NoError(t, err)
		var typeName string
		for node := range ast.Preorder(file) {
			switch node := node.(type) {
			case *ast.TypeSpec:
				typeName = node.Name.Name
			case *ast.StructType:
				for _, field := range node.Fields.List {
					for _, name := range field.Names {
						comments[typeName+"."+name.Name] = field.Doc.Text() + field.Comment.Text()
					}
				}
			}
		}
	}
	return comments
}
