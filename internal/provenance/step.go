package provenance

import (
	"cmp"
	"slices"

	"github.com/sluice-gitops/sluice/stages"
)

// DescribeStep names a step as its author would know it.
func DescribeStep(step *stages.Step) string {
	if isCarried(step) {
		return stages.Where(step.At, carriedName(step))
	}
	if step.Field != "" {
		return stages.Where(step.At, step.Field)
	}
	return unnamed(step.Kind)
}

// unnamed describes a step that no field of a spec or kustomization asks for.
func unnamed(kind stages.StepKind) string {
	return cmp.Or(map[stages.StepKind]string{
		stages.StepCluster:       "the cluster",
		stages.StepTemplate:      "the chart",
		stages.StepChartCRDs:     "the chart",
		stages.StepHash:          "the generator's hash suffix",
		stages.StepNameReference: "kustomize's update of name references",
		stages.StepLocalConfig:   "the config.kubernetes.io/local-config annotation",
		stages.StepOwnerLabels:   "Flux's owner labels",
		stages.StepDecoding:      "Flux's reading of the build",
		stages.StepEncoding:      "the conversion to JSON",
	}[kind], string(kind))
}

// isCarried reports whether a post-renderer's patch was passed down by a Kustomization.
func isCarried(step *stages.Step) bool {
	return step.Patch != nil && step.Patch.Charts && !step.Patch.Spec
}

func carriedName(step *stages.Step) string {
	return "the chart patch of " + step.Patch.InheritedFrom.Kustomization
}

// IsDerivation reports whether a step computes a value from the previous one, as a name prefix
// does. The step that wrote the previous value remains the author.
func IsDerivation(step *stages.Step) bool {
	return slices.Contains([]stages.StepKind{
		stages.StepNamePrefix, stages.StepNameSuffix, stages.StepHash, stages.StepNameReference,
		stages.StepVars, stages.StepEncoding, stages.StepDecryption, stages.StepSubstitution,
	}, step.Kind)
}

// mayKeepPart reports whether a step may set only a part of a text, as images does with a tag.
func mayKeepPart(step *stages.Step) bool {
	return step.Kind == stages.StepImages || step.Kind == stages.StepReplacements
}
