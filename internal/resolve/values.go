package resolve

import (
	"errors"
	"unicode/utf8"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"

	"github.com/sluice-gitops/sluice/stages"
)

// The reasons why an entry of spec.valuesFrom gives no values.
var (
	ErrNoObject = errors.New("not found")
	ErrNoKey    = errors.New("key not found")
	// ErrUnknownValue is for a value that only a cluster or a decryption key could give.
	ErrUnknownValue = errors.New("the value is encrypted")
	// ErrNotText keeps the record, which is JSON, from holding other bytes than the object.
	ErrNotText = errors.New("the value is not UTF-8 text")
)

// ValuesReader returns the data of a ConfigMap or Secret, and whether the object exists.
type ValuesReader func(kind, name string) (data map[string]stages.Variable, found bool, err error)

// Unresolved is an entry of spec.valuesFrom that should give values, and does not.
type Unresolved struct {
	// Index is the entry's place in spec.valuesFrom.
	Index int
	// Err is one of this package's errors, or the reader's.
	Err error
}

// Values reads spec.valuesFrom. It reads each object once, so that a run has one version of it.
func Values(references []helmv2.ValuesReference, read ValuesReader) (texts []stages.ValuesText, unresolved []Unresolved) {
	type name struct{ kind, name string }
	type object struct {
		data  map[string]stages.Variable
		found bool
		err   error
	}
	objects := map[name]object{}
	for i, reference := range references {
		from, known := objects[name{reference.Kind, reference.Name}]
		if !known {
			from.data, from.found, from.err = read(reference.Kind, reference.Name)
			objects[name{reference.Kind, reference.Name}] = from
		}
		var err error
		switch value, hasKey := from.data[reference.GetValuesKey()]; {
		case from.err != nil:
			err = from.err
		case value.Unknown:
			err = ErrUnknownValue
		case !utf8.ValidString(value.Value):
			err = ErrNotText
		case hasKey:
			texts = append(texts, stages.ValuesText{Index: i, Text: value.Value, Secret: value.Secret || reference.Kind == "Secret"})
		case reference.Optional:
		case from.found:
			err = ErrNoKey
		default:
			err = ErrNoObject
		}
		if err != nil {
			unresolved = append(unresolved, Unresolved{Index: i, Err: err})
		}
	}
	return texts, unresolved
}
