package reconciler

import (
	"context"
	"fmt"
	"strings"

	"github.com/fluxcd/pkg/runtime/conditions"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/stages/kit/phrase"
)

// maxHeldShown bounds the objects of one group that a condition names.
const maxHeldShown = 5

// MarkHeld sets the condition DeletionsHeld if status.deletions has objects that wait for a person, and else removes it.
// Effect, if any, is a clause that says what follows from the hold.
func MarkHeld(ctx context.Context, self controller.Applier, run *controller.Run, effect string) {
	deletions := *self.Deletions
	held := deletions.In(api.DeletionHeld, api.DeletionUndecided)
	state := controller.ConditionsOf(self.Object)
	if len(held) == 0 {
		state.Delete(api.DeletionsHeldCondition)
		return
	}
	advice := "To go ahead"
	if len(deletions.In(api.DeletionUndecided)) > 0 {
		advice = "To finish a move, mend or resume the new owner. To delete instead"
	}
	message := fmt.Sprintf("%s held%s. %s. %s: sluice approve %s --code %s",
		phrase.Count(deletions.CountHeld(), "deletion is", "deletions are"), effect, describeHeld(ctx, run, held), advice, self.Ref.Argument(), deletions.Approval)
	state.Set(api.DeletionsHeldCondition, metav1.ConditionTrue, string(held[0].State), message)
}

// EmitHeld warns only of what needs a person. What is undecided often settles by itself.
func EmitHeld(events controller.EventRecorder, before, after controller.Object) {
	held := conditions.Get(after, api.DeletionsHeldCondition)
	switch {
	case held == nil || held.Message == conditions.GetMessage(before, api.DeletionsHeldCondition):
	case held.Reason == string(api.DeletionHeld):
		events.Warning(api.DeletionsHeldCondition, held.Message)
	default:
		events.Normal(api.DeletionsHeldCondition, held.Message)
	}
}

// describeHeld says for a condition which deletions wait for approval, and why.
func describeHeld(ctx context.Context, run *controller.Run, held []api.DeletionGroup) string {
	var sentences []string
	for _, group := range held {
		objects := strings.Join(group.Objects[:min(len(group.Objects), maxHeldShown)], ", ")
		if more := len(group.Objects) - maxHeldShown; more > 0 {
			objects += fmt.Sprintf(" and %d more", more)
		}
		sentences = append(sentences, fmt.Sprintf("%s, %s by %s: %s", objects, group.Verb(), group.Cause, group.Reason))
	}
	return controller.Clip(run.Redact(ctx, strings.Join(sentences, "; ")))
}
