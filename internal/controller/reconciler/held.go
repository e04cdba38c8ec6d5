package reconciler

import (
	"context"
	"fmt"
	"strings"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/internal/controller"
)

// maxHeldShown bounds the objects of one group that a condition names.
const maxHeldShown = 5

// DescribeHeld says for a condition which deletions wait for approval, and why.
func DescribeHeld(ctx context.Context, run *controller.Run, held []api.DeletionGroup) string {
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
