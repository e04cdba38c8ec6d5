package prune_test

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/api"
)

// force is what the model needs for Kustomizations with spec.force, which all of them have.
type force struct {
	// immutable has the value of each live object's immutable field.
	immutable map[string]int
	// consent has the claims whose loss a person has approved: true to create one again, false to prune it.
	consent map[string]bool
	// replaced counts the claims that were created again, and unapproved lists those that were lost without consent.
	replaced   int
	unapproved []string
}

func isClaim(object string) bool { return strings.HasPrefix(object, "pvc") }

func (f *force) noteConsent(deletions *api.Deletions) {
	for _, group := range deletions.In(api.DeletionHeld, api.DeletionUndecided) {
		for _, object := range group.Objects {
			f.consent[path.Base(object)] = group.Replace
		}
		for _, object := range group.Takes {
			f.consent[path.Base(object)] = false
		}
	}
}

// noteLoss uses the consent up, so that one approval covers one loss.
func (f *force) noteLoss(claim string, replaced bool) {
	if toReplace, given := f.consent[claim]; !given || toReplace != replaced {
		f.unapproved = append(f.unapproved, claim)
	}
	delete(f.consent, claim)
}

// forces does what apply does about an immutable field, and reports whether the object can then be written.
func (c *cluster) forces(o *owner, object, id string) bool {
	wanted := c.revisionNamed(o.run.Tree)["root"].immutable[object]
	needsReplacing := c.objects[object] != "" && c.force.immutable[object] != wanted
	if needsReplacing && isClaim(object) {
		if !slices.Contains(o.run.plan.Replace, id) {
			o.run.notReplaced = append(o.run.notReplaced, id)
			return false
		}
		c.force.noteLoss(object, true)
		c.force.replaced++
	}
	c.force.immutable[object] = wanted
	return true
}

// editImmutable has few values to choose from, so that it often takes an edit back.
func (h *history) editImmutable(r revision) {
	object := pick(h.dice, r.objects())
	value := h.dice.IntN(3)
	h.tell("  set the immutable field of %s to %d", object, value)
	r["root"].immutable[object] = value
}

func (h *history) checkForce() string {
	if len(h.force.unapproved) > 0 {
		return fmt.Sprintf("lost without an approval of their own: %v", h.force.unapproved)
	}
	for _, object := range h.head().objects() {
		if h.force.immutable[object] != h.head()["root"].immutable[object] && !h.isHeld(object) {
			return object + " is neither replaced nor held"
		}
	}
	return ""
}

func TestNoHistoryWithForceLosesAClaimWithoutItsApproval(t *testing.T) {
	replaced := 0
	count := playHistories(t, 3, func(h *history) string {
		h.head().add("root", "pvc1")
		h.head().add("a", "pvc2", "pvc3")
		h.head().add("b", "pvc4", "pvc5")
		h.permanent = []string{"r1", "pvc1", "pvc2", "pvc4"}
		h.immutableEdits = true
		h.rollbacks = h.dice.IntN(3) == 0
		if problem := h.play(); problem != "" {
			return problem
		}
		replaced += h.force.replaced
		return h.checkForce()
	})
	require.Greater(t, replaced, count/20, "a plan that never lets force through would pass")
}
