package review

import (
	"fmt"
	"slices"

	"github.com/sluice-gitops/sluice/stages"
)

// maxAlike is how many findings of one line, with one fix, a reader is shown one by one.
const maxAlike = 3

// Folded returns the findings for a reader. A line that many objects share can give a finding for each, and one edit mends them all, so those become one.
func (c Check) Folded() (folded []*Finding) {
	type key struct {
		code                         stages.Code
		severity                     stages.Severity
		source, at, file, title, fix string
	}
	keyOf := func(f *Finding) key { return key{f.Code, f.Severity, f.Source, f.At, f.Place.File, f.Title, f.Fix} }
	alike := map[key][]*Finding{}
	for _, finding := range c.Findings {
		alike[keyOf(finding)] = append(alike[keyOf(finding)], finding)
	}
	for _, finding := range c.Findings {
		switch all := alike[keyOf(finding)]; {
		case len(all) <= maxAlike || finding.Position.Line == 0:
			folded = append(folded, finding)
		case finding == all[0]:
			folded = append(folded, fold(all))
		}
	}
	return folded
}

func fold(all []*Finding) *Finding {
	one := *all[0]
	one.Runs = slices.Clone(one.Runs)
	one.Clusters = slices.Clone(one.Clusters)
	for _, other := range all[1:] {
		one.Runs = union(one.Runs, other.Runs)
		one.Clusters = union(one.Clusters, other.Clusters)
	}
	more := fmt.Sprintf(". This line gives %d more like it, which -o json lists", len(all)-1)
	one.Detail += more
	one.Message += more
	return &one
}
