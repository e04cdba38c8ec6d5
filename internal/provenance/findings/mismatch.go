package findings

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/stages"
)

// The distances of a mismatch. An object whose total reaches unrelated explains nothing.
const (
	timing    = 1 // the field held at another time
	mistake   = 3 // the target has a known kind of mistake
	partial   = 5 // the name matches, but this field does not
	unrelated = 10
)

// mismatch is one criterion that an object fails, and why.
type mismatch struct {
	criterion
	distance int
	// why continues a sentence that starts with the object's name.
	why string
	// fix is the value that would match; "" drops the field.
	fix string
	// later is the step after which the criterion holds, if there is one.
	later *stages.Step
}

// measure finds the criteria that the candidate fails, and sums their distances.
func (c *candidate) measure(s selector) {
	c.distance = c.presence.distance()
	for _, criterion := range s.criteria {
		if !s.accepts(criterion, c.timeline, c.now) {
			m := c.explainMismatch(s, criterion)
			c.mismatches = append(c.mismatches, m)
			c.distance += m.distance
		}
	}
}

func (c *candidate) explainMismatch(s selector, criterion criterion) mismatch {
	now := c.timeline[c.now]
	m := mismatch{criterion: criterion, distance: timing, fix: fixFor(s, criterion, now)}
	for i := c.now + 1; i < len(c.timeline); i++ {
		if criterion.holds(c.timeline[i]) {
			m.later = c.object.Run().Step(c.timeline[i].Since)
			m.why = fmt.Sprintf("%s when the patch runs; %s changes that %s", describeActual(criterion, now), provenance.DescribeStep(m.later), howMuchLater(c.patch.Step(), m.later))
			return m
		}
	}
	for i := c.now - 1; i >= 0; i-- {
		if criterion.holds(c.timeline[i]) {
			m.why = fmt.Sprintf("%s by then; %s has changed that", describeActual(criterion, now), provenance.DescribeStep(c.object.Run().Step(c.timeline[i+1].Since)))
			return m
		}
	}
	m.distance = mistake
	if explained := c.explainChartMistake(&m, now); explained {
		return m
	}
	if explained := c.explainMistake(s, &m, now); explained {
		return m
	}
	m.why = describeActual(criterion, now)
	m.distance = plainDistance(s, criterion.field)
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
			return mistake
		}
	case field == kindField:
		return unrelated + 1
	case field != nameField && s.has(nameField):
		return partial
	}
	return unrelated
}

// describeActual says what the object has where the criterion wants something else.
func describeActual(c criterion, i provenance.Identity) string {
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
	requirements, _ := labels.ParseToRequirements(c.want) // kustomize has already parsed the selector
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

// fixFor returns the value of the criterion that would match the object.
func fixFor(s selector, c criterion, i provenance.Identity) string {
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
