package helm

import (
	"encoding/json"
	"errors"
	"maps"
	"reflect"
	"slices"
	"strings"
	"text/template"

	"github.com/Masterminds/sprig/v3"
	k8sjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/sluice-gitops/sluice/stages/kit/helmspec"
)

// volatileFunctions use randomness, the clock or the machine's time zone.
const volatileFunctions = `ago bcrypt date date_in_zone dateInZone durationRound encryptAES
	genCA genCAWithKey genPrivateKey genSelfSignedCert genSelfSignedCertWithKey genSignedCert genSignedCertWithKey
	htmlDate htmlDateInZone htpasswd mustToDate now randAlpha randAlphaNum randAscii randBytes randInt randNumeric
	shuffle toDate uuidv4`

const lookupFunction = "lookup"

// Script answers the template function calls of one render from recorded answers, and records the new
// ones. It is not safe for concurrent use.
type Script struct {
	// Answers are those that the render has used.
	Answers helmspec.Answers

	recorded helmspec.Answers
	lookup   helmspec.LookupFunc
	// unused has each function's recorded results that have not been used yet, in order.
	unused map[string][]helmspec.Answer
	// strict refuses a recorded result whose arguments have changed.
	strict bool
}

// Playback returns a script that repeats a recorded render. A lookup that was not recorded finds nothing.
func Playback(recorded helmspec.Answers) *Script {
	s := &Script{Answers: helmspec.Answers{Setting: recorded.Setting}, recorded: recorded, unused: map[string][]helmspec.Answer{}}
	for _, answer := range recorded.Volatile {
		s.unused[answer.Function] = append(s.unused[answer.Function], answer)
	}
	return s
}

// Recording returns a script that calls lookup, which may be nil. It repeats an earlier render's
// volatile answers for calls with the same arguments.
func Recording(setting helmspec.Setting, lookup helmspec.LookupFunc, earlier []helmspec.Answer) *Script {
	s := Playback(helmspec.Answers{Setting: setting, Volatile: earlier})
	s.lookup = lookup
	s.strict = true
	return s
}

// Repeating returns a script that gives a render all the answers of an earlier one, and calls lookup for any others.
// The chart keeps its earlier version if only the build metadata is new, which names a commit or a digest.
func Repeating(earlier helmspec.Answers, version string, lookup helmspec.LookupFunc) *Script {
	setting := earlier.Setting
	if withoutMetadata(setting.ChartVersion) != withoutMetadata(version) {
		setting.ChartVersion = version
	}
	s := Recording(setting, lookup, earlier.Volatile)
	s.recorded.Lookups = earlier.Lookups
	return s
}

// Functions returns what takes the place of Helm's own template functions.
func (s *Script) Functions() template.FuncMap {
	all := sprig.TxtFuncMap()
	functions := limitedFunctions(all)
	maps.Copy(functions, template.FuncMap{lookupFunction: s.lookUp, "keys": sortedKeys, "values": sortedValues})
	for name := range strings.FieldsSeq(volatileFunctions) {
		function := reflect.ValueOf(all[name])
		functions[name] = reflect.MakeFunc(function.Type(), func(arguments []reflect.Value) []reflect.Value {
			return s.call(name, function, arguments)
		}).Interface()
	}
	return functions
}

// sortedKeys and sortedValues replace Sprig's functions, whose order is random.
func sortedKeys(dictionaries ...map[string]any) []string {
	keys := []string{}
	for _, dictionary := range dictionaries {
		keys = append(keys, slices.Sorted(maps.Keys(dictionary))...)
	}
	return keys
}

func sortedValues(dictionary map[string]any) []any {
	values := []any{}
	for _, key := range sortedKeys(dictionary) {
		values = append(values, dictionary[key])
	}
	return values
}

// call passes even a new result through JSON, so that every render sees the same value. It reports an
// error by a panic, which text/template recovers as an error.
func (s *Script) call(name string, function reflect.Value, arguments []reflect.Value) []reflect.Value {
	given := make([]any, len(arguments))
	for i, argument := range arguments {
		given[i] = argument.Interface()
	}
	answer := helmspec.Answer{Function: name, Arguments: mustEncode(given)}
	queue := s.unused[name]
	if i := slices.IndexFunc(queue, func(a helmspec.Answer) bool { return !s.strict || slices.Equal(a.Arguments, answer.Arguments) }); i >= 0 {
		answer = queue[i]
		s.unused[name] = slices.Delete(queue, i, i+1)
	} else if results := function.Call(arguments); len(results) > 1 && !results[1].IsNil() {
		failure, _ := results[1].Interface().(error)
		answer.Error = failure.Error()
	} else {
		answer.Result = mustEncode(results[0].Interface())
	}
	s.Answers.Volatile = append(s.Answers.Volatile, answer)
	if answer.Error != "" {
		panic(errors.New(answer.Error))
	}
	result := reflect.New(function.Type().Out(0))
	if err := json.Unmarshal(answer.Result, result.Interface()); err != nil {
		panic(err)
	}
	if function.Type().NumOut() > 1 {
		return []reflect.Value{result.Elem(), reflect.Zero(function.Type().Out(1))}
	}
	return []reflect.Value{result.Elem()}
}

func mustEncode(value any) json.RawMessage {
	encoded, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return encoded
}

func (s *Script) lookUp(apiVersion, kind, namespace, name string) (map[string]any, error) {
	answer := helmspec.Answer{Function: lookupFunction, Arguments: mustEncode([]string{apiVersion, kind, namespace, name}), Result: json.RawMessage("{}")}
	same := func(a helmspec.Answer) bool { return slices.Equal(a.Arguments, answer.Arguments) }
	if i := slices.IndexFunc(s.Answers.Lookups, same); i >= 0 {
		answer = s.Answers.Lookups[i]
	} else {
		if i := slices.IndexFunc(s.recorded.Lookups, same); i >= 0 {
			answer = s.recorded.Lookups[i]
		} else if s.lookup != nil {
			if found, err := s.lookup(apiVersion, kind, namespace, name); err != nil {
				answer.Error = err.Error()
			} else if len(found) > 0 {
				answer.Result = mustEncode(found)
			}
		}
		s.Answers.Lookups = append(s.Answers.Lookups, answer)
	}
	if answer.Error != "" {
		return nil, errors.New(answer.Error)
	}
	var found map[string]any
	return found, k8sjson.Unmarshal(answer.Result, &found)
}
