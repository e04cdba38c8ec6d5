package output

import (
	"strings"
	"time"

	"github.com/sluice-gitops/sluice/api"
)

// HeldChange prints what holds a change, and what the change would do.
func (p *Printer) HeldChange(change *api.PendingChange) {
	p.line(yellow("held"), bold(": the change "+oneLine(change.Digest)))
	p.heldChange(change, clockTime)
	p.line()
}

func (p *Printer) heldChange(change *api.PendingChange, moment func(time.Time) string) {
	p.labelled("of", shortDigests(change.Revision))
	for _, hold := range change.Holds {
		p.labelled("why", oneLine("ChangePolicy "+hold.Policy+": "+hold.Message))
	}
	p.labelled("since", moment(change.Since.Time))
	if change.Until != nil {
		// The window above it may be in another zone.
		p.labelled("until", change.Until.Local().Format(time.DateTime+" MST")+", when the next window opens")
	}
	for _, approval := range change.Approvals {
		p.labelled("has", oneLine(approval.String()))
	}
	for _, next := range change.Changes {
		p.labelled("changes", strings.TrimSpace(oneLine(next.What())+"\n"+oneLine(next.Where())))
	}
	if change.HasMoreChanges {
		p.labelled("changes", "and more")
	}
}
