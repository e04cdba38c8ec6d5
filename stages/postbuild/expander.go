package postbuild

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/fluxcd/pkg/envsubst"

	"github.com/sluice-gitops/sluice/stages"
)

// placeholderPrefix starts the names of placeholder variables, which stand for expressions that are left unchanged.
const placeholderPrefix = "_SLUICE_HELD_"

// expander substitutes variables in text. It leaves an expression unchanged if only a cluster or a key
// could give its value.
type expander struct {
	variables stages.Variables
	lenient   bool
	// partial says that some values are unknown.
	partial bool
	// used names the variables that were substituted, and kept names those that were left unchanged.
	used, kept map[string]bool
}

func newExpander(variables stages.Variables, lenient bool) *expander {
	e := &expander{variables: variables, lenient: lenient, used: map[string]bool{}, kept: map[string]bool{}}
	e.partial = len(variables.Unread)+len(variables.Absent) > 0
	for _, variable := range variables.Values {
		e.partial = e.partial || variable.Unknown
	}
	return e
}

func (e *expander) expand(text string) (string, error) {
	placeholders := map[string]string{}
	if e.partial {
		text = replaceExpressions(text, func(expression string) string {
			unknown := e.unknownVariables(expression)
			if len(unknown) == 0 {
				return expression
			}
			for _, name := range unknown {
				e.kept[name] = true
			}
			name := placeholderPrefix + strconv.Itoa(len(placeholders))
			placeholders[name] = expression
			return "${" + name + "}"
		})
	}
	var lastRead string
	expanded, err := envsubst.Eval(text, func(name string) (string, bool) {
		if expression, ok := placeholders[name]; ok {
			return expression, true
		}
		variable, defined := e.variables.Values[name]
		e.used[name] = true
		lastRead = name
		return variable.Value, defined || e.lenient
	})
	if err == nil {
		return expanded, nil
	}
	err = fmt.Errorf("substituting variables: %w", err)
	if lastRead != "" { // a syntax error comes before any variable is read
		err = &unsetError{error: err, name: lastRead, document: text}
	}
	return "", err
}

// unknownVariables returns the variables with unknown values that one ${...} depends on.
func (e *expander) unknownVariables(expression string) []string {
	var unknown, undefined []string
	_, err := envsubst.Eval(expression, func(name string) (string, bool) {
		variable, defined := e.variables.Values[name]
		mayBeInCluster := !defined && len(e.variables.Unread) > 0
		if variable.Unknown || mayBeInCluster {
			unknown = append(unknown, name)
		} else if !defined {
			undefined = append(undefined, name)
		}
		return variable.Value, defined
	})
	if err != nil && len(e.variables.Absent) > 0 { // the expression has no default
		unknown = append(unknown, undefined...)
	}
	return unknown
}

// unknownSources names the objects that could supply the variables that were left unchanged.
func (e *expander) unknownSources() string {
	unknownSources := map[string]bool{}
	for name := range e.kept {
		if variable, defined := e.variables.Values[name]; defined {
			unknownSources[variable.From] = true
			continue
		}
		for _, source := range slices.Concat(e.variables.Unread, e.variables.Absent) {
			unknownSources[source] = true
		}
	}
	return strings.Join(slices.Sorted(maps.Keys(unknownSources)), " and ")
}

// replaceExpressions maps each outermost ${...} of text. $$ is an escaped dollar.
func replaceExpressions(text string, replace func(string) string) string {
	var result strings.Builder
	start := 0
	copied := 0
	depth := 0
	for i := 0; i < len(text); i++ {
		switch {
		case strings.HasPrefix(text[i:], "$$"):
			i++
		case strings.HasPrefix(text[i:], "${"):
			depth++
			if depth == 1 {
				start = i
			}
		case text[i] == '}' && depth > 0:
			depth--
			if depth == 0 {
				result.WriteString(text[copied:start] + replace(text[start:i+1]))
				copied = i + 1
			}
		}
	}
	return result.String() + text[copied:]
}
