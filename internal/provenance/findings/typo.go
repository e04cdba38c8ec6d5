package findings

import (
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/internal/spelling"
)

var hashSuffix = regexp.MustCompile(`^-[2456789bcdfghkmt]{10}$`)

// explainMistake explains a common mistake in a target, such as a typo or a glob. It fills in m, and reports whether it could.
func (c *candidate) explainMistake(s selector, m *mismatch, now provenance.Identity) bool {
	actual := fieldOf(now, m.field)
	final := fieldOf(c.timeline[len(c.timeline)-1], m.field)
	suffix, extends := strings.CutPrefix(m.want, actual)
	switch {
	case m.field == labelField || m.field == annotationField:
		return explainPairMistake(m, now)
	case m.field == namespaceField && now.ID.IsClusterScoped():
		return false
	case m.field == versionField && strings.Contains(m.want, "/"):
		m.why = fmt.Sprintf("has the group %q and the version %s; %s is a whole apiVersion, and a target takes them as two fields", now.ID.Group, actual, m.want)
	case strings.Contains(m.want, "${") && m.want != actual && c.patch.Run().ExpandVariables(m.want) == actual:
		m.why = fmt.Sprintf("has the %s %s, and variables are substituted after patches have run, so %s is taken as written", m.field, actual, m.want)
	case !s.named && m.want == actual:
		m.why = fmt.Sprintf("is not matched by %q, since a target's %s is a regular expression", m.want, m.field)
	case !s.named && strings.ContainsAny(m.want, "*?") && matchesAsGlob(m.want, actual):
		m.fix = strings.NewReplacer("*", ".*", "?", ".", ".", `\.`).Replace(m.want)
		m.why = fmt.Sprintf("would match %q as a glob, but a target's %s is a regular expression", m.want, m.field)
	case m.field == nameField && extends && hashSuffix.MatchString(suffix):
		m.why = "has no hash suffix when patches run; the hash is worked out last, from the patched content"
	case m.field != versionField && actual != "" && nearEither(m.want, actual, final):
		m.why = fmt.Sprintf("has the %s %s, and the patch spells it %s", m.field, actual, m.want)
	default:
		return !s.named && explainAlternatives(m, actual)
	}
	return true
}

// explainAlternatives looks for a typo in one of a|b|c, or for commas in place of the bars.
func explainAlternatives(m *mismatch, actual string) bool {
	alternatives := strings.FieldsFunc(m.want, func(r rune) bool { return strings.ContainsRune("|,() ", r) })
	i := slices.IndexFunc(alternatives, func(alternative string) bool { return spelling.Near(alternative, actual) })
	if i < 0 || m.field == versionField {
		return false
	}
	m.why = fmt.Sprintf("has the %s %s, and the patch spells it %s", m.field, actual, alternatives[i])
	if alternatives[i] == actual {
		m.why = fmt.Sprintf("is not matched by %q: a target's alternatives are joined by | alone", m.want)
	}
	alternatives[i] = literal(actual)
	m.fix = strings.Join(alternatives, "|")
	return true
}

// explainPairMistake looks for typos in the terms of a label or annotation selector.
func explainPairMistake(m *mismatch, now provenance.Identity) bool {
	terms, failing := split(m.criterion, now)
	pairs := pairsOf(now, m.field)
	for _, term := range failing {
		found := len(terms)
		for _, key := range slices.Sorted(maps.Keys(pairs)) {
			if pair := key + "=" + pairs[key]; found == len(terms) && !strings.Contains(term, "!") && spelling.Near(term, pair) {
				terms = append(terms, pair)
				m.why = fmt.Sprintf("has the %s %s, and the patch spells it %s", strings.TrimSuffix(m.field, "Selector"), pair, term)
			}
		}
		if found == len(terms) {
			return false
		}
	}
	m.fix = strings.Join(terms, ",")
	return true
}

func matchesAsGlob(pattern, name string) bool {
	matched, _ := path.Match(pattern, name)
	return matched
}

func nearEither(typed, a, b string) bool { return spelling.Near(typed, a) || spelling.Near(typed, b) }
