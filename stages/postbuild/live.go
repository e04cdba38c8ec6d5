package postbuild

import (
	"fmt"

	"github.com/sluice-gitops/sluice/stages"
)

// bindLivePatches substitutes variables in the live patches. Variables are never substituted in the
// objects that those patches change, which belong to others.
func (ed *editor) bindLivePatches() error {
	ed.liveTexts = map[int]string{}
	for i, patch := range ed.spec.Kustomization.Patches {
		if !patch.Live {
			continue
		}
		text := patch.Patch.Patch
		if ed.substitutes() {
			var err error
			text, err = newExpander(ed.variables, ed.spec.LenientVariables).expand(text)
			if err != nil {
				step := ed.newStep(stages.StepSubstitution, fmt.Sprintf("/spec/patches/%d", i))
				return fmt.Errorf("%s: %w", stages.Where(step.At, step.Field), err)
			}
		}
		ed.liveTexts[i] = text
	}
	return nil
}
