package apply

import (
	"cmp"
	"strings"

	"github.com/fluxcd/pkg/ssa"

	"github.com/sluice-gitops/sluice/stages"
)

func (s *synchronization) recordAction(object string, action ssa.Action) {
	s.applied.Actions = append(s.applied.Actions, stages.ObjectAction{Object: object, Action: action.String()})
}

// summary returns a line such as "3 created, 1 deleted".
func (s *synchronization) summary() string {
	parts := []string{cmp.Or(s.applied.Counts(), "no objects")}
	for _, note := range s.notes {
		parts = append(parts, s.redactor.Redact(note)) // a name may hold a secret
	}
	return strings.Join(parts, "; ")
}
