package schema

import (
	"cmp"
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"sync"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	runtimeschema "k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/version"
	kubeversion "k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/sluice-gitops/sluice/stages/kit/helmspec"
)

// The formats of a schema that are checked.
const (
	quantityFormat = "quantity"
	base64Format   = "byte"
)

// builtins makes the schemas of Kubernetes' own kinds from their Go types.
type builtins struct {
	cluster *version.Version
	types   map[runtimeschema.GroupVersionKind]reflect.Type
}

// typeSchemas makes the schema of each Go type once. A schema must not be changed.
type typeSchemas struct {
	mutex   sync.Mutex
	schemas map[reflect.Type]*props
	limits  map[reflect.Type]props
}

// builtinSchemas is shared by all catalogs, since a Deployment's schema takes longer to make than to check.
var builtinSchemas = sync.OnceValue(func() *typeSchemas {
	return &typeSchemas{schemas: map[reflect.Type]*props{}, limits: limitsOfTypes()}
})

func newBuiltins(kubeVersion string) *builtins {
	b := &builtins{types: builtinTypes()}
	b.cluster = version.MustParseGeneric(cmp.Or(kubeVersion, helmspec.DefaultKubeVersion))
	return b
}

// builtinTypes returns the Go type of each of Kubernetes' own kinds. All catalogs share the result, since each run has one.
var builtinTypes = sync.OnceValue(func() map[runtimeschema.GroupVersionKind]reflect.Type {
	own := runtime.NewScheme()
	_ = scheme.AddToScheme(own) // the shared scheme also has what other packages add
	_ = apiextensionsv1.AddToScheme(own)
	types := map[runtimeschema.GroupVersionKind]reflect.Type{}
	for kind, goType := range own.AllKnownTypes() {
		if _, isObject := goType.FieldByName("ObjectMeta"); isObject {
			types[kind] = goType
		}
	}
	return types
})

// serves reports whether the cluster has the kind in that version.
func (b *builtins) serves(kind runtimeschema.GroupVersionKind) bool {
	goType, isKnown := b.types[kind]
	if !isKnown {
		return false
	}
	removed, ends := reflect.New(goType).Interface().(interface{ APILifecycleRemoved() (int, int) })
	if !ends {
		return true
	}
	major, minor := removed.APILifecycleRemoved()
	return b.cluster.LessThan(version.MajorMinor(uint(major), uint(minor)))
}

// newestOf returns the highest version in which the cluster serves a kind, in any group. It prefers the given group.
func (b *builtins) newestOf(kind runtimeschema.GroupKind) (newest runtimeschema.GroupVersion, found bool) {
	var served []runtimeschema.GroupVersion
	for known := range b.types {
		if known.Kind == kind.Kind && b.serves(known) {
			served = append(served, known.GroupVersion())
		}
	}
	isOwn := func(known runtimeschema.GroupVersion) bool { return known.Group == kind.Group }
	if slices.ContainsFunc(served, isOwn) {
		served = slices.DeleteFunc(served, func(known runtimeschema.GroupVersion) bool { return !isOwn(known) })
	}
	if len(served) == 0 {
		return newest, false
	}
	slices.SortFunc(served, func(a, b runtimeschema.GroupVersion) int { return strings.Compare(a.Group, b.Group) })
	return slices.MaxFunc(served, func(a, b runtimeschema.GroupVersion) int {
		return kubeversion.CompareKubeAwareVersionStrings(a.Version, b.Version)
	}), true
}

func (b *builtins) kindsIn(group string) (kinds []string) {
	for kind := range b.types {
		if kind.Group == group {
			kinds = append(kinds, kind.Kind)
		}
	}
	return kinds
}

func (b *builtins) schemaOf(kind runtimeschema.GroupVersionKind) *kindSchema {
	return &kindSchema{root: builtinSchemas().of(b.types[kind]), namespaced: isNamespaced(kind.GroupKind())}
}

func (b *builtins) metadata() *props {
	return builtinSchemas().of(reflect.TypeFor[metav1.ObjectMeta]())
}

func (b *typeSchemas) of(goType reflect.Type) *props {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	return b.propsOf(goType)
}

func (b *typeSchemas) propsOf(goType reflect.Type) *props {
	if goType.Kind() == reflect.Pointer {
		goType = goType.Elem()
	}
	if b.schemas[goType] == nil {
		schema := b.describe(goType)
		schema.Required = b.limits[goType].Required
		schema.Enum = b.limits[goType].Enum
		b.schemas[goType] = schema
	}
	return b.schemas[goType]
}

func (b *typeSchemas) describe(goType reflect.Type) *props {
	switch goType {
	case reflect.TypeFor[resource.Quantity]():
		return &props{Format: quantityFormat}
	case reflect.TypeFor[intstr.IntOrString]():
		return &props{XIntOrString: true}
	case reflect.TypeFor[[]byte]():
		return &props{Type: "string", Format: base64Format}
	}
	isRecursive := goType == reflect.TypeFor[props]()
	if isRecursive || reflect.PointerTo(goType).Implements(reflect.TypeFor[json.Unmarshaler]()) {
		return &props{XPreserveUnknownFields: new(true)}
	}
	switch goType.Kind() {
	case reflect.Struct:
		schema := &props{Type: "object", Properties: map[string]props{}}
		b.addFields(schema, goType)
		return schema
	case reflect.Map:
		return &props{Type: "object", AdditionalProperties: &apiextensionsv1.JSONSchemaPropsOrBool{Allows: true, Schema: b.propsOf(goType.Elem())}}
	case reflect.Slice:
		return &props{Type: "array", Items: &apiextensionsv1.JSONSchemaPropsOrArray{Schema: b.propsOf(goType.Elem())}}
	case reflect.String:
		return &props{Type: "string"}
	case reflect.Bool:
		return &props{Type: "boolean"}
	case reflect.Int32, reflect.Int64:
		return &props{Type: "integer"}
	}
	return &props{XPreserveUnknownFields: new(true)}
}

func (b *typeSchemas) addFields(schema *props, goType reflect.Type) {
	for field := range goType.Fields() {
		switch name, _, _ := strings.Cut(field.Tag.Get("json"), ","); {
		case name == "" && field.Type.Kind() == reflect.Struct:
			b.addFields(schema, field.Type)
		case name != "" && name != "-":
			schema.Properties[name] = *b.propsOf(field.Type)
		}
	}
}

// isNamespaced is true of the usual kinds that need a namespace. The Go types do not tell.
func isNamespaced(kind runtimeschema.GroupKind) bool {
	switch kind.Group {
	case "apps", "batch", "autoscaling", "policy", "discovery.k8s.io":
		return true
	case "":
		return !slices.Contains([]string{"Namespace", "Node", "PersistentVolume", "ComponentStatus"}, kind.Kind)
	}
	return slices.Contains([]string{"Role", "RoleBinding", "Ingress", "NetworkPolicy", "Lease", "ResourceClaim", "ResourceClaimTemplate"}, kind.Kind)
}
