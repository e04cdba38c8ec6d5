package helm

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"golang.org/x/text/language"
	"golang.org/x/text/message"
	"helm.sh/helm/v4/pkg/chart/common/util"
	chart "helm.sh/helm/v4/pkg/chart/v2"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/helmspec"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
)

const (
	schemaFile = "values.schema.json"
	// schemaTimeout is Helm's timeout for downloading a referenced schema.
	schemaTimeout = 15 * time.Second
	maxViolations = 10
)

// CheckSchema checks the values against the schemas of the chart and its
// subcharts. Helm's own check would not say who supplied a value, would quote a
// secret one, and would let a schema refer to the worker's files.
func (r *Release) CheckSchema(setting helmspec.Setting, prepared *Prepared) error {
	flux := r.Spec.Release.Spec
	disabled := flux.Install != nil && flux.Install.DisableSchemaValidation
	if setting.Upgrade {
		disabled = flux.Upgrade != nil && flux.Upgrade.DisableSchemaValidation
	}
	if disabled {
		return nil
	}
	values, err := util.CoalesceValues(prepared.chart, prepared.supplied)
	if err != nil {
		return err
	}
	supplied, err := r.Supplied()
	if err != nil {
		return err
	}
	check := schemaCheck{Release: r, supplied: supplied}
	if err := check.chart(prepared.chart, "", values); err != nil || len(check.violations) == 0 {
		return err
	}
	violations := slices.Compact(slices.Sorted(slices.Values(check.violations)))
	if more := len(violations) - maxViolations; more > 0 {
		violations = append(violations[:maxViolations], fmt.Sprintf("and %d more", more))
	}
	return errors.New(strings.Join(violations, "; "))
}

type schemaCheck struct {
	*Release
	supplied   []stages.Value
	violations []string
}

// chart checks the values of c, which are at pointer.
func (s *schemaCheck) chart(c *chart.Chart, pointer string, values map[string]any) error {
	file := s.pathOf(c.ChartFullPath() + "/" + schemaFile)
	if c.Schema != nil {
		schema, err := s.compile(c.Schema)
		if err != nil {
			return fmt.Errorf("%s: %s", file, strings.Join(strings.Fields(err.Error()), " "))
		}
		if violation, invalid := errors.AsType[*jsonschema.ValidationError](schema.Validate(values)); invalid {
			s.note(file, pointer, violation)
		}
	}
	for _, subchart := range c.Dependencies() {
		if own, found := values[subchart.Name()].(map[string]any); found {
			if err := s.chart(subchart, jsondoc.JoinPointer(pointer, subchart.Name()), own); err != nil {
				return err
			}
		}
	}
	return nil
}

// schemaKey is all that a compiled schema depends on, apart from the schemas that it refers to.
type schemaKey struct {
	text    string
	offline bool
}

// compile caches a schema only if it refers to no other, since what is on the web may change.
func (s *schemaCheck) compile(text []byte) (*jsonschema.Schema, error) {
	key := schemaKey{text: string(text), offline: s.Spec.Offline}
	cached, _ := s.loaded.schemas.Load(key)
	if schema, found := cached.(*jsonschema.Schema); found {
		return schema, nil
	}
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(text))
	if err != nil {
		return nil, err
	}
	var web jsonschema.URLLoader = &util.HTTPURLLoader{Timeout: schemaTimeout, Transport: http.DefaultTransport}
	if s.Spec.Offline {
		web = anySchema{}
		dropFragments(document)
	}
	compiler := jsonschema.NewCompiler()
	others := &recordingLoader{URLLoader: jsonschema.SchemeURLLoader{"http": web, "https": web, "urn": anySchema{}}}
	compiler.UseLoader(others)
	const url = "file:///" + schemaFile
	if err := compiler.AddResource(url, document); err != nil {
		return nil, err
	}
	schema, err := compiler.Compile(url)
	if err == nil && !others.wasUsed {
		s.loaded.schemas.Store(key, schema)
	}
	return schema, err
}

// recordingLoader records whether a schema has referred to another.
type recordingLoader struct {
	jsonschema.URLLoader
	wasUsed bool
}

func (l *recordingLoader) Load(url string) (any, error) {
	l.wasUsed = true
	return l.URLLoader.Load(url)
}

// dropFragments makes each reference to the web name a whole schema, since [anySchema] has no parts.
func dropFragments(value any) {
	switch value := value.(type) {
	case []any:
		for _, entry := range value {
			dropFragments(entry)
		}
	case map[string]any:
		if url, _ := value["$ref"].(string); strings.HasPrefix(url, "http") {
			value["$ref"], _, _ = strings.Cut(url, "#")
		}
		for _, field := range value {
			dropFragments(field)
		}
	}
}

// anySchema replaces a schema that cannot be loaded, and allows every value.
type anySchema struct{}

func (anySchema) Load(string) (any, error) { return true, nil }

func (s *schemaCheck) note(file, pointer string, violation *jsonschema.ValidationError) {
	for _, cause := range violation.Causes {
		s.note(file, pointer, cause)
	}
	if len(violation.Causes) > 0 {
		return
	}
	for _, key := range violation.InstanceLocation {
		pointer = jsondoc.JoinPointer(pointer, key)
	}
	subject := "the values"
	problem := violation.ErrorKind.LocalizedString(message.NewPrinter(language.English))
	if pointer != "" {
		subject = "the value " + jsondoc.FieldName(pointer)
	}
	if i := slices.IndexFunc(s.supplied, func(value stages.Value) bool { return value.Path == pointer }); i >= 0 {
		value := s.supplied[i]
		subject += " from " + stages.Where(value.At, value.Layer)
		if value.Secret {
			problem = "it fails the rule " + strings.Join(violation.ErrorKind.KeywordPath(), ".")
		}
	}
	s.violations = append(s.violations, fmt.Sprintf("%s refuses %s: %s", file, subject, problem))
}
