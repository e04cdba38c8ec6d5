package kustomize

import (
	"errors"
	"fmt"
	"strings"

	"github.com/sluice-gitops/sluice/stages"
)

// positionedError is an error in the user's files, with its position.
type positionedError struct {
	at    stages.Position
	field string
	err   error
}

func (e *positionedError) Error() string {
	at := stages.Position{File: e.at.Path(), Line: e.at.Line}
	switch {
	case e.at.File == "" && e.field == "":
		return errorSummary(e.err)
	case e.at.File == "":
		return e.field + ": " + errorSummary(e.err)
	case e.field == "":
		return at.String() + ": " + errorSummary(e.err)
	}
	return at.String() + ": " + e.field + ": " + errorSummary(e.err)
}

func (e *positionedError) Unwrap() error { return e.err }

// errorSummary returns an error's text without the objects that kustomize appends, which may hold secrets.
func errorSummary(err error) string {
	text := strings.Replace(err.Error(), "errors:\n", "errors:", 1)
	for _, dump := range []string{"\n", ": node contents:", " from [patch: ", " [patch: ", ": [patch: "} {
		text, _, _ = strings.Cut(text, dump)
	}
	return strings.TrimRight(text, ": ")
}

// wrap adds the position p to err, unless err already has a position.
func (p place) wrap(err error) error {
	if _, positioned := errors.AsType[*positionedError](err); positioned || err == nil {
		return err
	}
	return &positionedError{at: p.At, field: p.Field, err: err}
}

func fileError(file string, line int, format string, args ...any) error {
	return &positionedError{at: stages.At(file, line), err: fmt.Errorf(format, args...)}
}

// catchPanic turns kustomize's panics on malformed objects into errors.
func catchPanic(work func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("kustomize cannot handle this input: %v", value)
		}
	}()
	return work()
}

// explainCommaPanic explains kustomize's panic on a name with a comma: kustomize stores previous names as one
// comma-separated string. The panic has no type to match.
func (r *Render) explainCommaPanic(err error) error {
	if err == nil || !strings.Contains(err.Error(), "number of previous names") {
		return err
	}
	for _, o := range r.acc.objects {
		if strings.Contains(o.key.name+o.key.namespace, ",") {
			return fileError(o.file, 0, "kustomize cannot rename or move %s, which has a comma in its name", o)
		}
	}
	return err
}

// withoutSecrets replaces the errors of a secret generator that quote values. Kustomize has no types for them.
func withoutSecrets(err error) error {
	switch text := err.Error(); {
	case strings.Contains(text, "literal source"):
		return errors.New("a literal is not of the form key=value")
	case strings.Contains(strings.ToLower(text), "utf8"), strings.Contains(text, "UTF-8"):
		return errors.New("an env file is not UTF-8")
	}
	return err
}
