package findings

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/agnivade/levenshtein"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/stages"
)

// Distances of a mismatch. From unrelated on, an object explains nothing.
const (
	timing    = 1 // the field held at another time
	slip      = 3 // it looks like a known mistake
	otherwise = 5 // the object is named, but differs in this
	unrelated = 10
)

// mismatch is one criterion that an object fails, and why.
type mismatch struct {
	criterion
	distance int
	// why continues a sentence that starts with the object's name.
	why string
	// mend is the value that would match; "" drops the field.
	mend string
	// later is the step after which the criterion holds, if there is one.
	later *stages.Step
}

// measure finds the criteria that the candidate fails, and how far it is in all.
func (c *candidate) measure(s selector) {
	c.distance = c.presence.distance()
	for _, criterion := range s.criteria {
		if !s.accepts(criterion, c.timeline, c.now) {
			m := c.explainMismatch(s, criterion)
			c.mismatches, c.distance = append(c.mismatches, m), c.distance+m.distance
		}
	}
}

func (c *candidate) explainMismatch(s selector, criterion criterion) mismatch {
	now := c.timeline[c.now]
	m := mismatch{criterion: criterion, distance: timing, mend: mendFor(s, criterion, now)}
	for i := c.now + 1; i < len(c.timeline); i++ {
		if criterion.holds(c.timeline[i]) {
			m.later = c.object.Run().Step(c.timeline[i].Since)
			m.why = fmt.Sprintf("%s when the patch runs; %s changes that %s", state(criterion, now), provenance.DescribeStep(m.later), howMuchLater(c.patch.Step(), m.later))
			return m
		}
	}
	for i := c.now - 1; i >= 0; i-- {
		if criterion.holds(c.timeline[i]) {
			m.why = fmt.Sprintf("%s by then; %s has changed that", state(criterion, now), provenance.DescribeStep(c.object.Run().Step(c.timeline[i+1].Since)))
			return m
		}
	}
	m.distance = slip
	if !c.explainChartSlip(&m, now) && !c.explainSlip(s, &m, now) {
		m.why, m.distance = state(criterion, now), plainDistance(s, criterion.field)
	}
	return m
}

func howMuchLater(patch, step *stages.Step) string {
	if patch.Stage == step.Stage {
		return "in a later step"
	}
	return "later, in the " + string(step.Stage) + " stage"
}

func plainDistance(s selector, field string) int {
	switch {
	case field == groupField || field == versionField:
		if s.has(kindField) || s.has(nameField) {
			return slip
		}
	case field == kindField:
		return unrelated + 1
	case field != nameField && s.has(nameField):
		return otherwise
	}
	return unrelated
}

// state says what the object has where the criterion wants something else.
func state(c criterion, i provenance.Identity) string {
	switch actual := fieldOf(i, c.field); {
	case c.field == labelField || c.field == annotationField:
		return fmt.Sprintf("has no %ss that satisfy %s", strings.TrimSuffix(c.field, "Selector"), failing(c, i))
	case c.field == namespaceField && i.ID.IsClusterScoped():
		return "is cluster-scoped, so it has no namespace"
	case c.field == namespaceField && actual == "":
		return "has no namespace"
	case c.field == namespaceField:
		return "is in the namespace " + actual
	case c.field == nameField:
		return "is named " + actual
	case c.field == groupField && actual == "":
		return fmt.Sprintf("is in the core group, whose name is empty, not %q", c.want)
	default:
		return fmt.Sprintf("has the %s %s, not %s", c.field, actual, cmp.Or(c.want, "none"))
	}
}

// split divides the requirements of a label or annotation selector by whether they hold.
func split(c criterion, i provenance.Identity) (holding, failing []string) {
	requirements, _ := labels.ParseToRequirements(c.want) // kustomize has parsed it
	for _, requirement := range requirements {
		if requirement.Matches(pairsOf(i, c.field)) {
			holding = append(holding, requirement.String())
		} else {
			failing = append(failing, requirement.String())
		}
	}
	return holding, failing
}

func failing(c criterion, i provenance.Identity) string {
	_, failing := split(c, i)
	return strings.Join(failing, ",")
}

func mendFor(s selector, c criterion, i provenance.Identity) string {
	switch value := fieldOf(i, c.field); {
	case c.field == labelField || c.field == annotationField:
		holding, _ := split(c, i)
		return strings.Join(holding, ",")
	case c.field == namespaceField && i.ID.IsClusterScoped():
		return ""
	case s.named:
		return value
	default:
		return literal(value)
	}
}

// literal returns a pattern for value. A dot matches itself, so it is left alone.
func literal(value string) string { return strings.ReplaceAll(regexp.QuoteMeta(value), `\.`, ".") }

var hashSuffix = regexp.MustCompile(`^-[2456789bcdfghkmt]{10}$`)

// explainSlip knows the mistakes that no state of any object can reveal.
func (c *candidate) explainSlip(s selector, m *mismatch, now provenance.Identity) bool {
	actual := fieldOf(now, m.field)
	switch suffix, extends := strings.CutPrefix(m.want, actual); {
	case m.field == labelField || m.field == annotationField:
		return explainPairSlip(m, now)
	case m.field == namespaceField && now.ID.IsClusterScoped():
		return false
	case m.field == versionField && strings.Contains(m.want, "/"):
		m.why = fmt.Sprintf("has the group %q and the version %s; %s is a whole apiVersion, and a target takes them as two fields", now.ID.Group, actual, m.want)
	case strings.Contains(m.want, "${") && m.want != actual && c.patch.Run().ExpandVariables(m.want) == actual:
		m.why = fmt.Sprintf("has the %s %s, and variables are substituted after patches have run, so %s is taken as written", m.field, actual, m.want)
	case !s.named && m.want == actual:
		m.why = fmt.Sprintf("is not matched by %q, since a target's %s is a regular expression", m.want, m.field)
	case !s.named && strings.ContainsAny(m.want, "*?") && matchesAsGlob(m.want, actual):
		m.mend = strings.NewReplacer("*", ".*", "?", ".", ".", `\.`).Replace(m.want)
		m.why = fmt.Sprintf("would match %q as a glob, but a target's %s is a regular expression", m.want, m.field)
	case m.field == nameField && extends && hashSuffix.MatchString(suffix):
		m.why = "has no hash suffix when patches run; the hash is worked out last, from the patched content"
	case m.field != versionField && actual != "" && (nearSpelling(m.want, actual) || nearSpelling(m.want, fieldOf(c.timeline[len(c.timeline)-1], m.field))):
		m.why = fmt.Sprintf("has the %s %s, and the patch spells it %s", m.field, actual, m.want)
	default:
		return !s.named && explainAlternatives(m, actual)
	}
	return true
}

// explainAlternatives looks for the slip in one of a|b|c, or for commas in place of the bars.
func explainAlternatives(m *mismatch, actual string) bool {
	alternatives := strings.FieldsFunc(m.want, func(r rune) bool { return strings.ContainsRune("|,() ", r) })
	i := slices.IndexFunc(alternatives, func(alternative string) bool { return nearSpelling(alternative, actual) })
	if i < 0 || m.field == versionField {
		return false
	}
	m.why = fmt.Sprintf("has the %s %s, and the patch spells it %s", m.field, actual, alternatives[i])
	if alternatives[i] == actual {
		m.why = fmt.Sprintf("is not matched by %q: a target's alternatives are joined by | alone", m.want)
	}
	alternatives[i] = literal(actual)
	m.mend = strings.Join(alternatives, "|")
	return true
}

func explainPairSlip(m *mismatch, now provenance.Identity) bool {
	terms, failing := split(m.criterion, now)
	pairs := pairsOf(now, m.field)
	for _, term := range failing {
		found := len(terms)
		for _, key := range slices.Sorted(maps.Keys(pairs)) {
			if pair := key + "=" + pairs[key]; found == len(terms) && !strings.Contains(term, "!") && nearSpelling(term, pair) {
				terms = append(terms, pair)
				m.why = fmt.Sprintf("has the %s %s, and the patch spells it %s", strings.TrimSuffix(m.field, "Selector"), pair, term)
			}
		}
		if found == len(terms) {
			return false
		}
	}
	m.mend = strings.Join(terms, ",")
	return true
}

func matchesAsGlob(pattern, name string) bool {
	matched, _ := path.Match(pattern, name)
	return matched
}

// nearSpelling reports whether a could be a slip of the pen for b.
func nearSpelling(a, b string) bool {
	a, b = strings.ToLower(a), strings.ToLower(b)
	if gap := utf8.RuneCountInString(a) - utf8.RuneCountInString(b); gap < -2 || gap > 2 {
		return false
	}
	allowed := 1
	if min(len(a), len(b)) >= 8 || sameLetters(a, b) { // a swap of two letters counts as two edits
		allowed = 2
	}
	return a == b || min(len(a), len(b)) >= 3 && levenshtein.ComputeDistance(a, b) <= allowed
}

func sameLetters(a, b string) bool {
	return len(a) == len(b) && string(slices.Sorted(slices.Values([]byte(a)))) == string(slices.Sorted(slices.Values([]byte(b))))
}
