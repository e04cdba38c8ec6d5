package treegen

import (
	"fmt"

	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/resid"
)

func (l *level) addTransformers() {
	g := l.generator
	k := &l.kustomization
	k.Namespace = sometimes(g, 30, pick(g, "prod", "team", "default"))
	k.NamePrefix = sometimes(g, 25, pick(g, "a-", "b-"))
	k.NameSuffix = sometimes(g, 20, pick(g, "-v1", "-v2"))
	k.CommonLabels = sometimes(g, 15, map[string]string{"common": pick(g, "web", "on")})
	k.CommonAnnotations = sometimes(g, 20, g.pairs())
	k.Labels = sometimes(g, 25, []types.Label{{Pairs: g.pairs(), IncludeSelectors: g.chance(30), IncludeTemplates: g.chance(50)}})
	k.Images = sometimes(g, 30, []types.Image{g.imageChange()})
	k.BuildMetadata = sometimes(g, 12, []string{pick(g, types.OriginAnnotations, types.TransformerAnnotations, types.ManagedByLabelOption)})
	k.SortOptions = sometimes(g, 12, pick(g,
		&types.SortOptions{Order: types.FIFOSortOrder},
		&types.SortOptions{Order: types.LegacySortOrder},
		&types.SortOptions{Order: types.LegacySortOrder, LegacySortOptions: &types.LegacySortOptions{OrderFirst: []string{"Widget"}, OrderLast: []string{"ConfigMap"}}},
	))
	if deployment, ok := l.any("Deployment"); ok && g.chance(25) {
		k.Replicas = []types.Replica{{Name: deployment.name, Count: pick[int64](g, 0, 5)}}
	}
	if source, ok := l.any(); ok && g.chance(20) {
		k.Replacements = []types.ReplacementField{l.replacement(source)}
	}
	if service, ok := l.any("Service"); ok && g.chance(30) {
		k.Vars = []types.Var{{Name: pick(g, "SERVICE", "SERVICE", g.name("UNUSED")), ObjRef: types.Target{
			APIVersion: "v1", Gvk: resid.Gvk{Kind: "Service"}, Name: service.name, Namespace: service.namespace,
		}}}
	}
	if g.chance(15) {
		k.Configurations = []string{l.file("fields", ".yaml", widgetFields)}
	}
	if g.chance(25) {
		config := l.builtin()
		if g.chance(70) {
			config = l.file("transformer", ".yaml", config)
		}
		k.Transformers = []string{config}
	}
}

func (g *generator) imageChange() types.Image {
	image := types.Image{Name: g.image(), NewName: sometimes(g, 50, pick(g, "mirror.example.com/app", "redis"))}
	if g.chance(75) {
		image.NewTag = pick(g, "1.10", "latest", "0755")
	} else {
		image.Digest = "sha256:0123"
	}
	return image
}

func (l *level) replacement(source object) types.ReplacementField {
	target := &types.TargetSelector{
		Select:     &types.Selector{ResId: resid.ResId{Gvk: resid.Gvk{Kind: pick(l.generator, "Deployment", "Widget", "")}}},
		Reject:     sometimes(l.generator, 30, []*types.Selector{{LabelSelector: "tier=db"}}),
		FieldPaths: []string{pick(l.generator, "metadata.annotations.[example.com/copied]", "spec.copies.[name=a].value")},
		Options:    &types.FieldOptions{Create: true, Delimiter: sometimes(l.generator, 25, "-"), Index: 1},
	}
	replacement := types.Replacement{
		Source:  &types.SourceSelector{ResId: exactly(source).ResId, FieldPath: pick(l.generator, "", "metadata.name", "kind")},
		Targets: []*types.TargetSelector{target},
	}
	if l.chance(40) {
		return types.ReplacementField{Path: l.file("replacement", ".yaml", toYAML(replacement))}
	}
	return types.ReplacementField{Replacement: replacement}
}

// builtin returns the configuration of one of kustomize's own transformers.
func (l *level) builtin() string {
	config := func(kind, fields string) string {
		return fmt.Sprintf("apiVersion: builtin\nkind: %s\nmetadata:\n  name: %s\n%s", kind, l.name("config"), fields)
	}
	const anything = "apiVersion: v1\nkind: Any\nmetadata:\n  name: any\n  annotations: {late: \"yes\"}\n"
	return pick(l.generator,
		config("LabelTransformer", "labels: {late: \"1.10\"}\nfieldSpecs:\n- {path: metadata/labels, create: true}\n"),
		config("AnnotationsTransformer", "annotations: {late: \"on\"}\nfieldSpecs:\n- {kind: Widget, path: spec/notes, create: true}\n"),
		config("PrefixSuffixTransformer", "prefix: p-\nsuffix: -s\nfieldSpecs:\n- {path: metadata/name}\n"),
		config("NamespaceTransformer", "  namespace: late\nunsetOnly: true\nsetRoleBindingSubjects: allServiceAccounts\nfieldSpecs:\n- {path: metadata/namespace, create: true}\n"),
		config("ImageTagTransformer", "imageTag: {name: nginx, newTag: late}\n"),
		config("PatchTransformer", toYAML(types.Patch{Patch: anything, Target: l.broadly()})),
		config("PatchTransformer", toYAML(types.Patch{Path: l.file("patch", ".yaml", l.operations(object{})), Target: l.broadly()})),
	)
}

const widgetFields = `nameReference:
- kind: ConfigMap
  fieldSpecs:
  - {kind: Widget, path: spec/configName}
images:
- {kind: Widget, path: spec/defaults/image}
commonLabels:
- {kind: Widget, path: spec/selector, create: true}
`
