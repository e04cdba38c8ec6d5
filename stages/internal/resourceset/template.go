// Package resourceset runs the templates of a ResourceSet, as the manual of Flux Operator describes them. Start at [Render].
package resourceset

import (
	"bytes"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"text/template"

	"github.com/Masterminds/sprig/v3"
	"sigs.k8s.io/yaml"
)

// maxSlug is the length of a label's value.
const maxSlug = 63

var (
	notInSlug = regexp.MustCompile(`[^a-z0-9_]+`)
	// templatePlace is the start of an error of text/template. It has a line of an intermediate text.
	templatePlace = regexp.MustCompile(`^template: resource:[\d:]+ (executing "resource" )?`)
)

// execute runs a template once for each set of inputs.
func execute(text string, inputs []map[string]any) (outputs [][]byte, _ error) {
	var current map[string]any
	parsed, err := template.New("resource").Delims("<<", ">>").Option("missingkey=error").
		Funcs(functions()).Funcs(template.FuncMap{"inputs": func() map[string]any { return current }}).Parse(text)
	if err != nil {
		return nil, fmt.Errorf("invalid template: %s", templatePlace.ReplaceAllString(err.Error(), ""))
	}
	for i := range inputs {
		current = inputs[i]
		var output bytes.Buffer
		if err := parsed.Execute(&output, nil); err != nil {
			return nil, fmt.Errorf("with input %d of %d: %s", i+1, len(inputs), templatePlace.ReplaceAllString(err.Error(), ""))
		}
		outputs = append(outputs, output.Bytes())
	}
	return outputs, nil
}

func functions() template.FuncMap {
	all := sprig.TxtFuncMap()
	for _, name := range []string{"env", "expandenv", "getHostByName"} { // they would read this machine
		delete(all, name)
	}
	all["slugify"] = slugify
	all["bool"] = func(value any) (bool, error) { return strconv.ParseBool(fmt.Sprint(value)) }
	all["toYaml"] = toYAML
	all["mustToYaml"] = toYAML
	return all
}

func toYAML(value any) (string, error) {
	text, err := yaml.Marshal(value)
	return strings.TrimSuffix(string(text), "\n"), err
}

// slugify cuts a long text between words.
func slugify(text string) string {
	slug := strings.Trim(notInSlug.ReplaceAllString(strings.ToLower(text), "-"), "-_")
	if len(slug) <= maxSlug {
		return slug
	}
	if cut := strings.LastIndex(slug[:maxSlug+1], "-"); cut > 0 {
		return slug[:cut]
	}
	return slug[:maxSlug]
}
