package view

import (
	"errors"
	"slices"
	"strings"

	"github.com/sluice-gitops/sluice/internal/provenance"
)

// Blame is the final YAML of the objects of one name, with the author of each line.
type Blame struct {
	Objects []ObjectBlame `json:"objects"`
}

// ObjectBlame is one object of a [Blame].
type ObjectBlame struct {
	Object string            `json:"object"`
	Run    string            `json:"run"`
	Lines  []provenance.Line `json:"lines"`
	// Chart and Values are set for a HelmRelease that was rendered.
	Chart  string             `json:"chart,omitempty"`
	Values []provenance.Value `json:"values,omitempty"`
}

// Blame returns the blame of the objects that query names, as Kind/namespace/name or Kind/name.
func (s Scope) Blame(query string) (blame Blame, err error) {
	objects, err := s.find(query)
	if err != nil {
		return blame, err
	}
	for _, object := range objects {
		if object.Final == nil {
			return blame, NotFoundf("%s does not reach the end of %s: see sluice explain", object.Name(), object.Run().Label())
		}
		lines, err := object.Blame()
		if err = errors.Join(err, object.Run().Err()); err != nil {
			return blame, err
		}
		lines = slices.DeleteFunc(lines, func(line provenance.Line) bool { return !strings.HasPrefix(line.Field+"/", s.Field+"/") })
		if len(lines) == 0 {
			continue
		}
		found := ObjectBlame{Object: object.Name(), Run: object.Run().Label(), Lines: lines}
		if release := provenance.ReleaseOf(s.Records(), object); release != nil && s.Field == "" {
			found.Chart = release.Chart()
			found.Values = release.Values()
		}
		blame.Objects = append(blame.Objects, found)
	}
	if len(blame.Objects) == 0 {
		return blame, s.noField(objects[0])
	}
	return blame, nil
}
