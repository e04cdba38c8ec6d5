package schema

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
)

// walker compares one object with its schema. Unlike the API server's validator, it quotes no value, and can suggest a field.
type walker struct {
	problems []Problem
	// above has the maps that enclose the value at hand, outermost first.
	above []level
	// metRules is set once a value has CEL rules, and metUnknownValue once one is encrypted or holds a variable.
	metRules, metUnknownValue bool
}

// level is the schema of a map, and the map's place.
type level struct {
	schema  *props
	pointer string
}

func (w *walker) invalid(pointer, fix, format string, args ...any) {
	w.problems = append(w.problems, Problem{Kind: Invalid, Pointer: pointer, Why: fmt.Sprintf(format, args...), Fix: fix})
}

func isUnknownValue(text string) bool {
	return strings.Contains(text, "${") || strings.HasPrefix(text, "ENC[AES256_GCM,")
}

func (w *walker) check(schema *props, pointer string, value any) {
	if text, isText := value.(string); isText && isUnknownValue(text) {
		w.metUnknownValue = true
		return
	}
	if value == nil || !w.checkType(schema, pointer, value) {
		return
	}
	w.metRules = w.metRules || len(schema.XValidations) > 0
	w.checkEnum(schema, pointer, value)
	switch value := value.(type) {
	case map[string]any:
		w.checkMap(schema, pointer, value)
	case []any:
		w.checkList(schema, pointer, value)
	case string:
		w.checkText(schema, pointer, value)
	case int64:
		w.checkNumber(schema, pointer, float64(value))
	case float64:
		w.checkNumber(schema, pointer, value)
	}
}

func typeOf(value any) string {
	switch value := value.(type) {
	case map[string]any:
		return "object"
	case []any:
		return "array"
	case string:
		return "string"
	case bool:
		return "boolean"
	case float64:
		if value != math.Trunc(value) {
			return "number"
		}
	}
	return "integer"
}

func (w *walker) checkType(schema *props, pointer string, value any) (fits bool) {
	var allowed []string
	switch {
	case schema.Format == quantityFormat && schema.Type == "":
		allowed = []string{"string", "integer", "number"}
	case schema.XIntOrString:
		allowed = []string{"integer", "string"}
	case schema.Type == "number":
		allowed = []string{"number", "integer"}
	case schema.Type == "":
		return true
	default:
		allowed = []string{schema.Type}
	}
	actual := typeOf(value)
	if slices.Contains(allowed, actual) {
		return true
	}
	nouns := map[string]string{"object": "a map", "array": "a list", "string": "a string", "boolean": "true or false", "integer": "a whole number", "number": "a number"}
	fix := "write " + nouns[allowed[0]]
	isScalar := actual != "object" && actual != "array"
	switch {
	case allowed[0] == "array":
		fix = `start each entry with "- "`
	case actual == "string" && slices.Contains(schema.Required, "name"):
		fix = `write "name: " before it`
	case allowed[0] == "string" && isScalar:
		fix = "put the value in quotes"
	case allowed[0] != "object" && actual == "string":
		fix += ", with no quotes"
	}
	w.invalid(pointer, fix, "is %s, and must be %s", nouns[actual], nouns[allowed[0]])
	return false
}

func (w *walker) checkEnum(schema *props, pointer string, value any) {
	var allowed []string
	for _, encoded := range schema.Enum {
		var option any
		if json.Unmarshal(encoded.Raw, &option) != nil || fmt.Sprint(option) == fmt.Sprint(value) {
			return
		}
		if option != nil && option != "" {
			allowed = append(allowed, fmt.Sprint(option))
		}
	}
	if len(allowed) > 0 {
		w.invalid(pointer, "write one of "+strings.Join(allowed, ", "), "has a value that is not allowed")
	}
}

func (w *walker) checkMap(schema *props, pointer string, fields map[string]any) {
	w.above = append(w.above, level{schema, pointer})
	defer func() { w.above = w.above[:len(w.above)-1] }()
	// meant has the fields that an unknown key stands for. To report them as missing would say the same twice.
	var meant []string
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		inner := jsondoc.JoinPointer(pointer, key)
		property, isKnown := schema.Properties[key]
		isObjectKey := schema.XEmbeddedResource && slices.Contains([]string{"apiVersion", "kind", "metadata"}, key)
		switch others := schema.AdditionalProperties; {
		case isObjectKey:
		case isKnown:
			w.check(&property, inner, fields[key])
		case others != nil && others.Schema != nil:
			w.check(others.Schema, inner, fields[key])
		case fields[key] != nil && !takesAnyKey(schema):
			name, fix := w.suggest(key, fields)
			meant = append(meant, name)
			w.problems = append(w.problems, Problem{Kind: Unknown, Pointer: inner, Why: "is an unknown field", Fix: fix})
		}
	}
	for _, key := range schema.Required {
		if fields[key] == nil && schema.Properties[key].Default == nil && !slices.Contains(meant, key) && !schema.Properties[key].Nullable {
			w.problems = append(w.problems, Problem{Kind: Missing, Pointer: pointer, Why: "lacks the required field " + key, Fix: "add " + key})
		}
	}
}

func takesAnyKey(schema *props) bool {
	preserves := schema.XPreserveUnknownFields != nil && *schema.XPreserveUnknownFields
	allowsOthers := schema.AdditionalProperties != nil && schema.AdditionalProperties.Allows
	return preserves || allowsOthers
}

func (w *walker) checkList(schema *props, pointer string, entries []any) {
	if schema.MinItems != nil && int64(len(entries)) < *schema.MinItems {
		w.invalid(pointer, "add entries", "has %d entries, and needs %d at least", len(entries), *schema.MinItems)
	}
	if schema.MaxItems != nil && int64(len(entries)) > *schema.MaxItems {
		w.invalid(pointer, "remove entries", "has %d entries, and may have %d at most", len(entries), *schema.MaxItems)
	}
	if schema.Items == nil || schema.Items.Schema == nil {
		return
	}
	items := *schema.Items.Schema
	if takesAnyKey(schema) { // the API server passes this on to a list's entries
		items.XPreserveUnknownFields = new(true)
	}
	for i, entry := range entries {
		w.check(&items, pointer+"/"+strconv.Itoa(i), entry)
	}
}

func (w *walker) checkText(schema *props, pointer, text string) {
	length := int64(utf8.RuneCountInString(text))
	switch {
	case schema.MaxLength != nil && length > *schema.MaxLength:
		w.invalid(pointer, "shorten it", "is longer than %d characters", *schema.MaxLength)
	case schema.MinLength != nil && length < *schema.MinLength:
		w.invalid(pointer, "give it a value, or remove it", "is shorter than %d characters", *schema.MinLength)
	case schema.Pattern != "":
		w.checkPattern(schema.Pattern, pointer, text)
	case schema.Format == quantityFormat && schema.Type == "":
		if !isQuantity(strings.TrimSpace(text)) {
			w.invalid(pointer, "write a number with a suffix such as m, Mi or Gi", "is not a quantity")
		}
	case schema.Format == base64Format:
		if _, err := base64.StdEncoding.DecodeString(text); err != nil {
			w.invalid(pointer, "encode it, or in a Secret move it to stringData", "is not base64")
		}
	}
}

var hugeExponent = regexp.MustCompile(`[eE][-+]?\d{4}`)

// isQuantity passes over a huge exponent, whose power Kubernetes' parser would compute for hours.
func isQuantity(text string) bool {
	if hugeExponent.MatchString(text) {
		return true
	}
	_, err := resource.ParseQuantity(text)
	return err == nil
}

func (w *walker) checkPattern(pattern, pointer, text string) {
	switch matches, err := regexp.MatchString(pattern, text); {
	case err != nil || matches:
	case strings.Contains(pattern, "(ms|s|m"):
		w.invalid(pointer, "write a duration such as 30s, 10m or 24h", "does not match %s", pattern)
	default:
		w.invalid(pointer, "write it in that form", "does not match %s", pattern)
	}
}

func (w *walker) checkNumber(schema *props, pointer string, number float64) {
	if schema.Minimum != nil && number < *schema.Minimum {
		w.invalid(pointer, "raise it", "is less than %v", *schema.Minimum)
	}
	if schema.Maximum != nil && number > *schema.Maximum {
		w.invalid(pointer, "lower it", "is more than %v", *schema.Maximum)
	}
}
