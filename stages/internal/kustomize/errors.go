package kustomize

import (
	"errors"
	"fmt"
	"strings"

	"github.com/sluice-gitops/sluice/stages"
)

// placedError is a fault in the user's files, with the place to look.
type placedError struct {
	at    stages.Position
	field string
	err   error
}

func (e *placedError) Error() string {
	at := stages.Position{File: e.at.Path(), Line: e.at.Line}
	switch {
	case e.at.File == "" && e.field == "":
		return headline(e.err)
	case e.at.File == "":
		return e.field + ": " + headline(e.err)
	case e.field == "":
		return at.String() + ": " + headline(e.err)
	}
	return at.String() + ": " + e.field + ": " + headline(e.err)
}

func (e *placedError) Unwrap() error { return e.err }

// headline cuts off the objects that kustomize appends to its errors: they may hold secrets.
func headline(err error) string {
	text := strings.Replace(err.Error(), "errors:\n", "errors:", 1)
	for _, dump := range []string{"\n", ": node contents:", " from [patch: ", " [patch: ", ": [patch: "} {
		text, _, _ = strings.Cut(text, dump)
	}
	return strings.TrimRight(text, ": ")
}

// wrap blames err on the setting at p, unless a nearer place has the blame already.
func (p place) wrap(err error) error {
	if _, placed := errors.AsType[*placedError](err); placed || err == nil {
		return err
	}
	return &placedError{at: p.At, field: p.Field, err: err}
}

func fileError(file string, line int, format string, args ...any) error {
	return &placedError{at: stages.At(file, line), err: fmt.Errorf(format, args...)}
}

// guarded turns kustomize's panics on malformed objects into errors.
func guarded(work func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("kustomize cannot handle this input: %v", value)
		}
	}()
	return work()
}

// blameComma places the panic with which kustomize meets a name that has a comma: it keeps earlier names as a list in one string.
func (r *Render) blameComma(err error) error {
	if err == nil || !strings.Contains(err.Error(), "number of previous names") {
		return err
	}
	for _, o := range r.pile.objects {
		if strings.Contains(o.key.name+o.key.namespace, ",") {
			return fileError(o.file, 0, "kustomize cannot rename or move %s, which has a comma in its name", o)
		}
	}
	return err
}

// withoutSecrets restates those errors of a secret generator that quote values.
func withoutSecrets(err error) error {
	switch text := err.Error(); {
	case strings.Contains(text, "literal source"):
		return errors.New("a literal is not of the form key=value")
	case strings.Contains(strings.ToLower(text), "utf8"), strings.Contains(text, "UTF-8"):
		return errors.New("an env file is not UTF-8")
	}
	return err
}
