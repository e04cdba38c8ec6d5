package history

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/internal/provenance/diff"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/commits"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
)

// maxCandidates is how many commits a change names, if any of them may have made it.
const maxCandidates = 5

// commitTracer finds the commit behind each difference between two runs of one owner. It goes by the line that
// set the new value, and then by the line that had set the old one. Failing both, it names the commits that
// changed any input of the render, provided that nothing but commits has changed one.
type commitTracer struct {
	before, after *record
	// own has the commits of the run's source. files are those that differ, and that either render has read.
	own   commits.Range
	files []string
	// parent has the commits of the parent's source, if the spec differs.
	parent     commits.Range
	candidates []commits.Commit
}

func (h *History) newCommitTracer(ctx context.Context, before, after *record) (*commitTracer, error) {
	t := &commitTracer{before: before, after: after}
	if stages.RollbackSlot.IsSet(after.payloads) {
		return t, nil
	}
	log, err := h.commitLog(ctx, after.last)
	if err == nil && !after.IsRelease() {
		t.own = log.Since(commits.HashOf(before.last.Revision))
		t.files, err = changedFiles(ctx, before, after)
	}
	if err != nil {
		return nil, err
	}
	isExplained := func(file string) bool { return t.own.Complete && len(t.own.Touching(file)) > 0 }
	onlyCommits := !slices.ContainsFunc(t.files, func(file string) bool { return !isExplained(file) })
	candidates := t.own.Touching(t.files...)
	if stages.SpecSlot.Equal(before.payloads, after.payloads) || after.Spec.Kustomization.Member != nil {
		onlyCommits = onlyCommits && stages.VariablesSlot.Equal(before.payloads, after.payloads)
	} else {
		t.parent, err = h.parentCommits(ctx, before, after)
		ofSpec := t.parent.Touching(specFiles(before, after)...)
		onlyCommits = onlyCommits && t.parent.Complete && len(ofSpec) > 0
		candidates = append(candidates, slices.DeleteFunc(ofSpec, func(commit commits.Commit) bool { return slices.Contains(candidates, commit) })...)
	}
	sameOtherInputs := stages.ValuesSlot.Equal(before.payloads, after.payloads) && stages.RemotesSlot.Equal(before.payloads, after.payloads)
	if onlyCommits && sameOtherInputs && len(candidates) <= maxCandidates {
		t.candidates = candidates
	}
	return t, err
}

func changedFiles(ctx context.Context, before, after *record) (files []string, err error) {
	if !stages.TreeSlot.IsSet(after.payloads) {
		return nil, nil
	}
	was, wasErr := optional(ctx, stages.ReadsSlot, before.payloads)
	is, isErr := optional(ctx, stages.ReadsSlot, after.payloads)
	reads := was.With(is)
	for _, change := range filetree.Compare(*before.Tree(), *after.Tree()) {
		_, isRead := slices.BinarySearch(reads.Files, change.Path)
		isListed := slices.ContainsFunc(reads.Listings, func(folder string) bool { return folder == "." || strings.HasPrefix(change.Path, folder+"/") })
		if isRead || isListed {
			files = append(files, change.Path)
		}
	}
	return files, errors.Join(wasErr, isErr)
}

// parentCommits returns the commits that can have changed the spec. There are none if it was edited in the cluster.
func (h *History) parentCommits(ctx context.Context, before, after *record) (commits.Range, error) {
	was, wasErr := optional(ctx, stages.SpecSourceSlot, before.payloads)
	is, isErr := optional(ctx, stages.SpecSourceSlot, after.payloads)
	if err := errors.Join(wasErr, isErr); err != nil || len(is.Edited) > 0 || was.Revision == "" {
		return commits.Range{}, err
	}
	log, err := h.readCommitLog(ctx, is.Commits)
	return log.Since(commits.HashOf(was.Revision)), err
}

func specFiles(runs ...*record) (files []string) {
	for _, run := range runs {
		for _, origin := range run.Spec.Origins {
			files = append(files, origin.At.File)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(files)))
}

// trace adds the commits to the change of an object.
func (t *commitTracer) trace(object item, change *diff.Attribution) {
	was := t.before.objects[object]
	is := t.after.objects[object]
	if object.Live { // it has no document to ask
		was = nil
	}
	switch {
	case change.Cause == "":
	case is != nil:
		change.Commits = t.commitsOf(authorIn(is, ""), 1, nil)
	default:
		change.Commits = t.commitsOf(change.By, 1, authorIn(was, ""))
	}
	for i, field := range change.Fields {
		text, _ := field.To.(string)
		setter := &field.By
		stillSetByOld := field.Op == jsondoc.Remove && was != nil && was.AuthorOf(field.Field) == field.By
		if is == nil || stillSetByOld {
			setter = nil
		}
		lines := 1 + strings.Count(text, "\n")
		change.Fields[i].Commits = t.commitsOf(setter, lines, authorIn(was, field.Field))
		if setter != nil {
			change.Fields[i].Edited = t.editedLine(*setter, lines)
		}
	}
}

// changesField reports whether a field of an object differs between the two runs. It is false if either lacks the object.
func (t *commitTracer) changesField(object item, pointer string) bool {
	was := t.before.objects[object]
	is := t.after.objects[object]
	if was == nil || is == nil {
		return false
	}
	from, _ := was.Value(pointer)
	to, _ := is.Value(pointer)
	return !reflect.DeepEqual(from, to)
}

// commitsOfField returns the commits behind a field that differs between the two runs, by the lines that it had in them.
func (t *commitTracer) commitsOfField(object item, field diff.FieldChange) []commits.Commit {
	text, _ := field.To.(string)
	setter := authorIn(t.after.objects[object], field.Field)
	return t.commitsOf(setter, 1+strings.Count(text, "\n"), authorIn(t.before.objects[object], field.Field))
}

// editedLine tells, for a value that one line gives and another uses, which of the two has changed. It returns "" if it cannot.
func (t *commitTracer) editedLine(setter provenance.Author, lines int) string {
	for _, text := range []string{setter.Written, setter.At} {
		if place := parsePlace(text); place.Line > 0 && len(t.blame(place, lines)) > 0 {
			return text
		}
	}
	before := t.before.payloads
	after := t.after.payloads
	switch {
	case setter.Kind == stages.StepSubstitution && stages.VariablesSlot.Equal(before, after):
		return setter.Written
	case setter.Kind == stages.StepTemplate && stages.ValuesSlot.Equal(before, after) && hasSameValues(t.before, t.after):
		return setter.At
	}
	return ""
}

func hasSameValues(a, b *record) bool {
	return a.IsRelease() && b.IsRelease() && reflect.DeepEqual(a.Spec.Release.Spec.Values, b.Spec.Release.Spec.Values)
}

func authorIn(object *provenance.Object, pointer string) *provenance.Author {
	if object == nil || !object.Has(pointer) {
		return nil
	}
	return new(object.AuthorOf(pointer))
}

// commitsOf returns the commits that made a change. The new value takes up lines in its file. Either author may be nil.
func (t *commitTracer) commitsOf(setter *provenance.Author, lines int, former *provenance.Author) []commits.Commit {
	if setter != nil {
		for _, place := range placesOf(*setter) {
			if found := t.blame(place, lines); len(found) > 0 {
				return found
			}
		}
	}
	if former != nil {
		for _, place := range placesOf(*former) {
			if found := t.rangeOf(place.File).Removal(place.File, place.Line); len(found) > 0 && len(found) <= maxCandidates {
				return found
			}
		}
	}
	return t.candidates
}

func (t *commitTracer) blame(place stages.Position, lines int) (found []commits.Commit) {
	for line := place.Line; line < place.Line+lines && len(found) < maxCandidates; line++ {
		if commit, blamed := t.rangeOf(place.File).Blame(place.File, line); blamed && !slices.Contains(found, commit) {
			found = append(found, commit)
		}
	}
	return found
}

// rangeOf returns the commits that can have changed a file.
func (t *commitTracer) rangeOf(file string) commits.Range {
	switch {
	case slices.Contains(t.files, file):
		return t.own
	case t.after.Tree().HasFile(file) && !slices.Contains(specFiles(t.before, t.after), file):
		return commits.Range{} // the parent's source may have another file of that name
	}
	return t.parent
}

// placesOf returns the lines that an author names, the most exact one first.
func placesOf(author provenance.Author) (places []stages.Position) {
	for _, text := range []string{author.Written, author.At} {
		if place := parsePlace(text); place.Line > 0 {
			places = append(places, place)
		}
	}
	return places
}

// parsePlace reads FILE or FILE:LINE.
func parsePlace(text string) stages.Position {
	colon := strings.LastIndex(text, ":")
	if line, err := strconv.Atoi(text[colon+1:]); err == nil && colon > 0 {
		return stages.Position{File: text[:colon], Line: line}
	}
	return stages.Position{File: text}
}
