package kustomize

import (
	"fmt"

	"sigs.k8s.io/kustomize/api/builtins" //nolint:staticcheck // deprecated, but the only export of these; kept to this file
	"sigs.k8s.io/kustomize/api/filters/namespace"
	"sigs.k8s.io/kustomize/api/resmap"
	"sigs.k8s.io/kustomize/api/types"

	"github.com/sluice-gitops/sluice/stages"
)

// The kinds of kustomize's built-in generators and transformers.
const (
	configMapGenerator = "ConfigMapGenerator"
	secretGenerator    = "SecretGenerator"
	iamPolicyGenerator = "IAMPolicyGenerator"
	helmGenerator      = "HelmChartInflationGenerator"

	patchTransformer          = "PatchTransformer"
	strategicMergeTransformer = "PatchStrategicMergeTransformer"
	json6902Transformer       = "PatchJson6902Transformer"
	namespaceTransformer      = "NamespaceTransformer"
	prefixTransformer         = "PrefixTransformer"
	suffixTransformer         = "SuffixTransformer"
	prefixSuffixTransformer   = "PrefixSuffixTransformer"
	labelTransformer          = "LabelTransformer"
	annotationsTransformer    = "AnnotationsTransformer"
	replicaTransformer        = "ReplicaCountTransformer"
	imageTransformer          = "ImageTagTransformer"
	replacementTransformer    = "ReplacementTransformer"
	valueAddTransformer       = "ValueAddTransformer"
	hashTransformer           = "HashTransformer"
)

func newGenerator(kind string) (resmap.GeneratorPlugin, error) {
	switch kind {
	case configMapGenerator:
		return builtins.NewConfigMapGeneratorPlugin(), nil
	case secretGenerator:
		return builtins.NewSecretGeneratorPlugin(), nil
	case iamPolicyGenerator:
		return builtins.NewIAMPolicyGeneratorPlugin(), nil
	case helmGenerator:
		return nil, errNoHelm
	}
	return nil, fmt.Errorf("kustomize has no built-in generator %s", kind)
}

// builtin is a kind of transformer.
type builtin struct {
	create func() resmap.TransformerPlugin
	step   stages.StepKind
	// together marks a transformer that must get all objects at once.
	together bool
}

func findTransformer(kind string) (builtin, error) {
	found, ok := map[string]builtin{
		patchTransformer:          {create: builtins.NewPatchTransformerPlugin},
		strategicMergeTransformer: {create: builtins.NewPatchStrategicMergeTransformerPlugin},
		json6902Transformer:       {create: builtins.NewPatchJson6902TransformerPlugin},
		namespaceTransformer:      {create: builtins.NewNamespaceTransformerPlugin, step: stages.StepNamespace},
		prefixTransformer:         {create: builtins.NewPrefixTransformerPlugin, step: stages.StepNamePrefix},
		suffixTransformer:         {create: builtins.NewSuffixTransformerPlugin, step: stages.StepNameSuffix},
		labelTransformer:          {create: builtins.NewLabelTransformerPlugin, step: stages.StepLabels},
		annotationsTransformer:    {create: builtins.NewAnnotationsTransformerPlugin, step: stages.StepAnnotations},
		imageTransformer:          {create: builtins.NewImageTagTransformerPlugin, step: stages.StepImages},
		hashTransformer:           {create: builtins.NewHashTransformerPlugin, step: stages.StepHash},
		replicaTransformer:        {create: builtins.NewReplicaCountTransformerPlugin, step: stages.StepReplicas, together: true},
		replacementTransformer:    {create: builtins.NewReplacementTransformerPlugin, step: stages.StepReplacements, together: true},
		valueAddTransformer:       {create: builtins.NewValueAddTransformerPlugin, step: stages.StepTransformer, together: true},
	}[kind]
	if !ok {
		return builtin{}, fmt.Errorf("kustomize has no built-in transformer %s", kind)
	}
	return found, nil
}

// The transformers below are constructed directly. Their field specs are long, and configuring them
// through YAML would cost more than running them.

func setNamespace(name string, specs types.FsSlice) resmap.Transformer {
	return &builtins.NamespaceTransformerPlugin{
		ObjectMeta: types.ObjectMeta{Namespace: name}, FieldSpecs: specs, SetRoleBindingSubjects: namespace.DefaultSubjectsOnly,
	}
}

func addPrefix(prefix string, specs types.FsSlice) resmap.Transformer {
	return &builtins.PrefixTransformerPlugin{Prefix: prefix, FieldSpecs: specs}
}

func addSuffix(suffix string, specs types.FsSlice) resmap.Transformer {
	return &builtins.SuffixTransformerPlugin{Suffix: suffix, FieldSpecs: specs}
}

func addLabels(labels map[string]string, specs types.FsSlice) resmap.Transformer {
	return &builtins.LabelTransformerPlugin{Labels: labels, FieldSpecs: specs}
}

func addAnnotations(annotations map[string]string, specs types.FsSlice) resmap.Transformer {
	return &builtins.AnnotationsTransformerPlugin{Annotations: annotations, FieldSpecs: specs}
}

func setReplicas(replica types.Replica, specs types.FsSlice) resmap.Transformer {
	return &builtins.ReplicaCountTransformerPlugin{Replica: replica, FieldSpecs: specs}
}

func setImage(image types.Image, specs types.FsSlice) resmap.Transformer {
	return &builtins.ImageTagTransformerPlugin{ImageTag: image, FieldSpecs: specs}
}
