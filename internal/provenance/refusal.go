package provenance

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/sluice-gitops/sluice/internal/provenance/internal/show"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
)

// BlameFields says who wrote the fields that the API server refused, which it
// names as spec.ports[0].port or .spec.containers[name="app"].image.
func (o *Object) BlameFields(fields []string) string {
	var causes []string
	for _, name := range fields {
		pointer, whole := o.Resolve(name)
		if pointer == "" {
			continue
		}
		cause := jsondoc.FieldName(pointer) + " was set by " + o.newestAuthorIn(pointer).String()
		if remover, removed := o.fold().root.at(pointer).removerOf(name); !whole && removed {
			cause = strings.TrimPrefix(name, ".") + " was removed by " + o.run.StepAuthor(remover).String()
		}
		if !slices.Contains(causes, cause) {
			causes = append(causes, cause)
		}
	}
	return o.run.RedactNames(strings.Join(causes, "; "))
}

// removerOf returns the step that removed the last key of a field's name.
func (f *field) removerOf(name string) (step int, removed bool) {
	gone, removed := f.removed[name[strings.LastIndex(name, ".")+1:]]
	return gone.step, removed
}

// newestAuthorIn prefers a patch inside the field: the server often names a whole map for one bad value.
func (o *Object) newestAuthorIn(pointer string) Author {
	newest := -1
	chosen := pointer
	o.fold().root.at(pointer).walk(pointer, func(inner string, f *field) {
		if w := o.author(f); f.isLeaf() && w.step > newest && o.run.steps[w.step].Patch != nil {
			newest = w.step
			chosen = inner
		}
	})
	if author := o.AuthorOf(chosen); newest < 0 || author.Kind == stages.StepPatch {
		return author
	}
	return o.run.StepAuthor(newest)
}

var (
	subscript = regexp.MustCompile(`^\[((?:"[^"]*"|[^\]])*)\]`)
	keyValue  = regexp.MustCompile(`([\w-]+)=("[^"]*"|[^,]*)`)
)

// Resolve turns a field's name, such as spec.ports[0].port, into a JSON pointer. It stops at the
// last field that the object has, and reports whether it has used the whole name.
func (o *Object) Resolve(name string) (pointer string, whole bool) {
	f := o.fold().root
	for name = strings.TrimPrefix(name, "."); name != ""; name = strings.TrimPrefix(name, ".") {
		key, length := f.keyAtStartOf(name)
		f = f.child(key)
		if f == nil {
			return pointer, false
		}
		pointer = jsondoc.JoinPointer(pointer, key)
		name = name[length:]
	}
	return pointer, true
}

func (f *field) keyAtStartOf(name string) (key string, length int) {
	if match := subscript.FindStringSubmatch(name); match != nil {
		pairs := keyValue.FindAllStringSubmatch(match[1], -1)
		for i := 0; len(pairs) > 0 && i < len(f.entries); i++ {
			if !slices.ContainsFunc(pairs, func(pair []string) bool {
				value := f.entries[i].child(pair[1])
				return value != nil && show.Scalar(value.scalar) != strings.Trim(pair[2], `"`) // the server fills in defaults
			}) {
				return strconv.Itoa(i), len(match[0])
			}
		}
		return match[1], len(match[0])
	}
	// A key can hold dots, so take the longest that fits.
	for known := range f.fields {
		rest, fits := strings.CutPrefix(name, known)
		endsAtBoundary := rest == "" || rest[0] == '.' || rest[0] == '['
		if fits && endsAtBoundary && len(known) > len(key) {
			key = known
		}
	}
	return key, max(len(key), 1)
}
