package stages

import (
	"fmt"
	"strings"

	"github.com/sluice-gitops/sluice/stages/kit/filetree"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
)

// Position is a line of a file. For a Kustomization that came from no file, it is one of its fields.
type Position struct {
	// Source names the source that holds the file, if that is not the source of the run that recorded the position.
	Source string `json:"source,omitempty"`
	File   string `json:"file,omitempty"`
	Line   int    `json:"line,omitempty"`
	Field  string `json:"field,omitempty"`
	// Object is the [kubeobj.ObjectName] of the object that has the field, if that is not the Kustomization.
	Object string `json:"object,omitempty"`
}

// String returns "file:line", or as much of it as is known.
func (p Position) String() string {
	switch {
	case p.Object != "":
		return strings.TrimSpace(p.Object + " " + jsondoc.FieldName(p.Field))
	case p.File == "":
		return jsondoc.FieldName(p.Field)
	case p.Line == 0:
		return p.File
	}
	return fmt.Sprintf("%s:%d", p.File, p.Line)
}

// Where names a setting for a message: "spec.patches[0] (apps.yaml:12)".
func Where(at Position, field string) string {
	switch {
	case at.Object != "":
		return at.String()
	case at.File == "":
		return field
	case field == "":
		return at.String()
	}
	return field + " (" + at.String() + ")"
}

// At returns the position of a line in a file. For a remote file, Source is the remote.
func At(file string, line int) Position {
	remote, within := filetree.SplitRemote(file)
	return Position{Source: remote, File: within, Line: line}
}

// Path is the inverse of [At].
func (p Position) Path() string {
	if strings.Contains(p.Source, "://") {
		return filetree.JoinRemote(p.Source, p.File)
	}
	return p.File
}
