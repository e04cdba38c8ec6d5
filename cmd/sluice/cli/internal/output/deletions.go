package output

import (
	"github.com/sluice-gitops/sluice/api"
)

// HeldDeletions prints deletions that wait for approval, with their cause.
func (p *Printer) HeldDeletions(group api.DeletionGroup) {
	p.Linef("dropped by    %s (run %s)\nheld because  %s", group.Cause, group.Run, group.Reason)
	for _, object := range group.Objects {
		p.Linef("  %s", object)
	}
	for _, object := range group.Takes {
		p.Linef("    and with it %s", object)
	}
	if group.MoreTakes > 0 {
		p.Linef("    and %d more", group.MoreTakes)
	}
	p.line()
}
