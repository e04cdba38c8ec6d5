package postbuild

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/phrase"
)

// refuseUnmatched fails if a patch matched nothing in any of its uses in the run.
func refuseUnmatched(ctx context.Context, payloads *stages.Payloads) error {
	var patches []string
	matched := map[string]bool{}
	for _, stage := range []stages.Name{stages.Build, stages.Patch, stages.Namespace} {
		trace, err := stages.TraceSlot(stage).Get(ctx, payloads)
		if err != nil && !errors.Is(err, stages.ErrEmptySlot) { // a chart's run has no namespace stage
			return err
		}
		for _, step := range trace.Steps {
			if step.Patch == nil || step.Patch.MayMatchNothing() {
				continue
			}
			name := stages.Where(step.At, step.Field)
			if !slices.Contains(patches, name) {
				patches = append(patches, name)
			}
			matched[name] = matched[name] || len(step.Patch.Matched) > 0
		}
	}
	patches = slices.DeleteFunc(patches, func(name string) bool { return matched[name] })
	if len(patches) == 0 {
		return nil
	}
	return stages.Fail(stages.UnmatchedReason, fmt.Errorf("patches are strict, and %s nothing: %s",
		phrase.Count(len(patches), "patch matches", "patches match"), strings.Join(patches, ", ")))
}
