package helm

// A template is a program, so only the limits of its process bound it fully. Those here refuse the usual
// runaways early, and at their line.

import (
	"fmt"
	"path"
	"reflect"
	"slices"
	"strings"
	"text/template"

	"helm.sh/helm/v4/pkg/chart/common"
	chart "helm.sh/helm/v4/pkg/chart/v2"
)

// The limits of templates.
const (
	// MaxText bounds a text that a function makes, and MaxOutput the output of all templates together.
	MaxText   = 8 << 20
	MaxOutput = 32 << 20
	// MaxList bounds the entries of a list that a function makes.
	MaxList = 1_000_000
	// MaxIncludes is Helm's own limit on how often a template includes itself.
	MaxIncludes = 1000
)

// growingFunctions can return a multiple of what they are given, so a loop makes their result grow exponentially.
const growingFunctions = `b32enc b64enc cat concat join mustRegexReplaceAll mustRegexReplaceAllLiteral quote
	regexQuoteMeta regexReplaceAll regexReplaceAllLiteral squote toRawJson toPrettyJson toString`

// limitedFunctions returns those of all that could make a huge value, with a check. A check reports
// by a panic, which text/template recovers as an error.
func limitedFunctions(all template.FuncMap) template.FuncMap {
	checkNothing := func([]reflect.Value) {}
	functions := template.FuncMap{
		"print":   guarded(fmt.Sprint, checkNothing),
		"printf":  guarded(fmt.Sprintf, checkNothing),
		"println": guarded(fmt.Sprintln, checkNothing),
	}
	for name := range strings.FieldsSeq(growingFunctions) {
		functions[name] = guarded(all[name], checkNothing)
	}
	for name, check := range argumentChecks() {
		functions[name] = guarded(all[name], check)
	}
	return functions
}

// argumentChecks are for the functions whose one call is enough for a huge result.
func argumentChecks() map[string]func([]reflect.Value) {
	indent := func(a []reflect.Value) {
		checkText(float64(a[0].Int()) * float64(1+strings.Count(a[1].String(), "\n")))
	}
	return map[string]func([]reflect.Value){
		"until":     func(a []reflect.Value) { checkRange(0, a[0].Int(), 1) },
		"untilStep": func(a []reflect.Value) { checkStepped(a[0].Int(), a[1].Int(), a[2].Int()) },
		"seq":       func(a []reflect.Value) { checkSeq(a[0]) },
		"repeat":    func(a []reflect.Value) { checkText(float64(a[0].Int()) * float64(a[1].Len())) },
		"indent":    indent,
		"nindent":   indent,
		"replace": func(a []reflect.Value) {
			checkText(float64(strings.Count(a[2].String(), a[0].String())) * float64(a[1].Len()))
		},
	}
}

// guarded returns a function that checks the arguments of function, and then the size of its result.
func guarded(function any, checkArguments func([]reflect.Value)) any {
	inner := reflect.ValueOf(function)
	call := inner.Call
	if inner.Type().IsVariadic() {
		call = inner.CallSlice
	}
	return reflect.MakeFunc(inner.Type(), func(arguments []reflect.Value) []reflect.Value {
		checkArguments(arguments)
		results := call(arguments)
		switch result := reflect.ValueOf(results[0].Interface()); result.Kind() {
		case reflect.String:
			checkText(float64(result.Len()))
		case reflect.Slice:
			checkList(float64(result.Len()))
		default:
		}
		return results
	}).Interface()
}

// checkText and checkList take a float, since a product of a template's numbers may overflow.
func checkText(size float64) {
	if size > MaxText {
		panic(fmt.Errorf("a template may make a text of %d MiB at most", MaxText>>20))
	}
}

func checkList(entries float64) {
	if entries > MaxList {
		panic(fmt.Errorf("a template may make a list of %d entries at most", MaxList))
	}
}

// checkRange is for a range that runs in either direction.
func checkRange(from, to, step int64) {
	checkStepped(from, to, step)
	checkStepped(to, from, step)
}

func checkStepped(from, to, step int64) {
	if step != 0 {
		checkList((float64(to) - float64(from)) / float64(step))
	}
}

// checkSeq takes the arguments of seq: an end, a start and an end, or a start, a step and an end.
func checkSeq(numbers reflect.Value) {
	switch numbers.Len() {
	case 1:
		checkRange(1, numbers.Index(0).Int(), 1)
	case 2:
		checkRange(numbers.Index(0).Int(), numbers.Index(1).Int(), 1)
	case 3:
		checkStepped(numbers.Index(0).Int(), numbers.Index(2).Int(), numbers.Index(1).Int())
	}
}

// Helm does not say which template it runs. So each gets a marker: a template that sorts just after it, and
// therefore runs just before it, and that calls markerFunction.
const (
	markerSuffix   = "\x00"
	markerFunction = "sluiceMarker"
	markerText     = "{{ " + markerFunction + " .Template.Name }}"
)

func addMarkers(c *chart.Chart) {
	c.Templates = slices.Clone(c.Templates) // the aliases of a subchart share the list
	for _, file := range c.Templates {
		if !strings.HasPrefix(path.Base(file.Name), "_") {
			c.Templates = append(c.Templates, &common.File{Name: file.Name + markerSuffix, Data: []byte(markerText)})
		}
	}
	for _, subchart := range c.Dependencies() {
		addMarkers(subchart)
	}
}

// An error with more than maxCalls calls keeps shownCalls of the outermost, and as many of the innermost.
const (
	maxCalls   = 16
	shownCalls = 2
)

// shorten leaves out the middle of a long chain of calls. It cuts only between calls, so that masking still finds each secret.
func shorten(message string) string {
	const separator = ": error calling "
	calls := strings.Split(message, separator)
	if len(calls) > maxCalls {
		outer := strings.Join(calls[:shownCalls], separator)
		inner := strings.Join(calls[len(calls)-shownCalls:], separator)
		message = fmt.Sprintf("%s: (%d more calls)%s%s", outer, len(calls)-2*shownCalls, separator, inner)
	}
	if strings.Contains(message, "rendering template has a nested reference name") {
		message += fmt.Sprintf(" (a template may include itself %d deep at most)", MaxIncludes)
	}
	return message
}
