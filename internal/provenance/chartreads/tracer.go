package chartreads

import (
	"cmp"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"text/template/parse"

	chart "helm.sh/helm/v4/pkg/chart/v2"
)

const (
	// Past maxSteps, all values count as read. Past maxDepth or maxOperand, those at hand do.
	maxSteps   = 500_000
	maxDepth   = 50
	maxOperand = 200
)

// tracer follows values through the templates of a chart and its subcharts, which share their names.
type tracer struct {
	// defined has each definition of a named template, and files has the template files.
	defined map[string][]*parse.Tree
	files   []file
	// texts are those that tpl may be given: values, the chart's other files, and strings in templates.
	texts map[string]bool
	// tplDots are the dots that tpl is given, by identity.
	tplDots map[string]operand

	traced map[call]bool
	parsed map[string]*parse.Tree
	steps  int
	depth  int
}

type file struct {
	tree  *parse.Tree
	scope *scope
}

type call struct {
	tree *parse.Tree
	dot  string
}

func newTracer(supplied []string) *tracer {
	t := &tracer{defined: map[string][]*parse.Tree{}, texts: map[string]bool{}, tplDots: map[string]operand{}, traced: map[call]bool{}, parsed: map[string]*parse.Tree{}}
	for _, text := range supplied {
		t.addTexts(text)
	}
	return t
}

func (t *tracer) addChart(c *chart.Chart, values *Reads) *scope {
	s := &scope{values: values, subcharts: map[string]*scope{}}
	values.readWhole("global") // Helm copies it to each subchart
	t.addTexts(c.Values)
	for _, other := range c.Files {
		t.addTexts(string(other.Data))
	}
	for _, template := range c.Templates {
		tree := t.parse(string(template.Data))
		if tree == nil {
			values.whole = true
		} else if !strings.HasPrefix(path.Base(template.Name), "_") {
			t.files = append(t.files, file{tree, s})
		}
	}
	for _, subchart := range c.Dependencies() {
		for _, name := range NamesOf(c, subchart) {
			s.subcharts[name] = t.addChart(subchart, values.child(name))
		}
	}
	for _, dependency := range c.Metadata.Dependencies {
		for condition := range strings.FieldsFuncSeq(dependency.Condition, func(r rune) bool { return r == ',' }) {
			values.readWhole(condition)
		}
		if len(dependency.Tags) > 0 {
			values.readWhole("tags")
		}
		name := cmp.Or(dependency.Alias, dependency.Name)
		if isAbsent := s.subcharts[name] == nil; isAbsent || len(dependency.ImportValues) > 0 {
			values.child(name).whole = true
		}
	}
	return s
}

// NamesOf returns the keys under which a chart has the values of a subchart: its aliases, or its name.
func NamesOf(parent, subchart *chart.Chart) (names []string) {
	for _, dependency := range parent.Metadata.Dependencies {
		if dependency.Name == subchart.Name() {
			names = append(names, cmp.Or(dependency.Alias, dependency.Name))
		}
	}
	if len(names) == 0 {
		return []string{subchart.Name()}
	}
	return names
}

func (t *tracer) addTexts(value any) {
	switch value := value.(type) {
	case string:
		if IsTemplate(value) {
			t.texts[value] = true
		}
	case []any:
		for _, entry := range value {
			t.addTexts(entry)
		}
	case map[string]any:
		for key, field := range value {
			t.addTexts(key)
			t.addTexts(field)
		}
	}
}

// parse returns nil for a text that is no template. It notes the templates that the text defines.
func (t *tracer) parse(text string) *parse.Tree {
	if tree, isKnown := t.parsed[text]; isKnown {
		return tree
	}
	const name = "\x00" // which no template has
	tree := parse.New(name)
	tree.Mode = parse.SkipFuncCheck
	defined := map[string]*parse.Tree{}
	if _, err := tree.Parse(text, "", "", defined); err != nil {
		tree = nil
	}
	delete(defined, name)
	for name, definition := range defined {
		t.defined[name] = append(t.defined[name], definition)
	}
	t.parsed[text] = tree
	return tree
}

var valuesInText = regexp.MustCompile(`\bValues((?:\.\w+)*)`)

// traceAll goes on until no text or dot for tpl is new.
func (t *tracer) traceAll() {
	for _, f := range t.files {
		t.trace(f.tree, operand{scopes: []*scope{f.scope}})
	}
	for done := 0; done < len(t.texts)+len(t.tplDots) && t.steps <= maxSteps; {
		done = len(t.texts) + len(t.tplDots)
		for _, dot := range slices.Collect(maps.Values(t.tplDots)) {
			for _, text := range slices.Collect(maps.Keys(t.texts)) {
				t.traceText(text, dot)
			}
		}
	}
}

func (t *tracer) traceText(text string, dot operand) {
	t.steps++
	if tree := t.parse(text); tree != nil {
		t.trace(tree, dot)
		return
	}
	for _, match := range valuesInText.FindAllStringSubmatch(text, -1) { // a piece of a template that is put together later
		for _, values := range dot.field("Values").values {
			values.readWhole(match[1])
		}
	}
}

func (t *tracer) trace(tree *parse.Tree, dot operand) {
	if dot.isZero() || t.steps > maxSteps {
		return
	}
	if t.depth >= maxDepth {
		dot.readWhole()
		return
	}
	if key := (call{tree, dot.identity()}); !t.traced[key] {
		t.traced[key] = true
		t.depth++
		frame{tracer: t, dot: dot, variables: map[string]operand{"$": dot}}.list(tree.Root)
		t.depth--
	}
}
