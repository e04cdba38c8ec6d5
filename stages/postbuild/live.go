package postbuild

import (
	"fmt"

	"github.com/sluice-gitops/sluice/stages"
)

// bindLivePatches substitutes variables in the live patches. The objects that
// they change are not ours, and are never substituted in.
func (p *pass) bindLivePatches() error {
	p.liveTexts = map[int]string{}
	for i, patch := range p.spec.Kustomization.Patches {
		if !patch.Live {
			continue
		}
		text := patch.Patch.Patch
		if p.substitutes() {
			var err error
			if text, err = newExpander(p.variables, p.spec.LenientVariables).expand(text); err != nil {
				step := p.newStep(stages.StepSubstitution, fmt.Sprintf("/spec/patches/%d", i))
				return fmt.Errorf("%s: %w", stages.Where(step.At, step.Field), err)
			}
		}
		p.liveTexts[i] = text
	}
	return nil
}
