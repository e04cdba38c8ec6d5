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

// heldPrefix starts the made-up variables that stand for expressions left as written.
const heldPrefix = "_SLUICE_HELD_"

// expander substitutes variables in text, and leaves as written the expressions
// whose value is not known here.
type expander struct {
	variables stages.Variables
	lenient   bool
	// partial says that some values are not known here.
	partial bool
	// used and kept name the variables that were substituted, and left as written.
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
	held := map[string]string{}
	if e.partial {
		text = replaceExpressions(text, func(expression string) string {
			if !e.unknowable(expression) {
				return expression
			}
			name := heldPrefix + strconv.Itoa(len(held))
			held[name] = expression
			return "${" + name + "}"
		})
	}
	expanded, err := envsubst.Eval(text, func(name string) (string, bool) {
		if expression, ok := held[name]; ok {
			return expression, true
		}
		variable, defined := e.variables.Values[name]
		e.used[name] = true
		return variable.Value, defined || e.lenient
	})
	if err != nil {
		return "", fmt.Errorf("substituting variables: %w", err)
	}
	return expanded, nil
}

// unknowable reports whether the value of one ${...} depends on what is not known here.
func (e *expander) unknowable(expression string) bool {
	var unknown, undefined []string
	_, err := envsubst.Eval(expression, func(name string) (string, bool) {
		variable, defined := e.variables.Values[name]
		if variable.Unknown || !defined && len(e.variables.Unread) > 0 {
			unknown = append(unknown, name)
		} else if !defined {
			undefined = append(undefined, name)
		}
		return variable.Value, defined
	})
	if err != nil && len(e.variables.Absent) > 0 { // it has no default to fall back on
		unknown = append(unknown, undefined...)
	}
	for _, name := range unknown {
		e.kept[name] = true
	}
	return len(unknown) > 0
}

// holders names the objects that could give the variables which were kept.
func (e *expander) holders() string {
	holders := map[string]bool{}
	for name := range e.kept {
		if variable, defined := e.variables.Values[name]; defined {
			holders[variable.From] = true
			continue
		}
		for _, holder := range slices.Concat(e.variables.Unread, e.variables.Absent) {
			holders[holder] = true
		}
	}
	return strings.Join(slices.Sorted(maps.Keys(holders)), " and ")
}

// replaceExpressions maps each outermost ${...} of text. $$ is an escaped dollar.
func replaceExpressions(text string, replace func(string) string) string {
	var result strings.Builder
	start, copied, depth := 0, 0, 0
	for i := 0; i < len(text); i++ {
		switch {
		case strings.HasPrefix(text[i:], "$$"):
			i++
		case strings.HasPrefix(text[i:], "${"):
			if depth++; depth == 1 {
				start = i
			}
		case text[i] == '}' && depth > 0:
			if depth--; depth == 0 {
				result.WriteString(text[copied:start] + replace(text[start:i+1]))
				copied = i + 1
			}
		}
	}
	return result.String() + text[copied:]
}
