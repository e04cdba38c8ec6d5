package treegen

import (
	"path"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/fluxcd/pkg/apis/kustomize"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/kustomize/api/types"
)

// flux writes the Kustomization that renders root.
func (g *generator) flux(root *level) {
	if g.chance(15) {
		root = g.bare(root)
	}
	spec := kustomizev1.KustomizationSpec{
		SourceRef:       kustomizev1.CrossNamespaceSourceReference{Kind: "GitRepository", Name: "flux-system"},
		Path:            pick(g, "", "./", "/") + root.dir,
		TargetNamespace: sometimes(g, 40, pick(g, "prod", "target")),
		NamePrefix:      sometimes(g, 20, "flux-"),
		NameSuffix:      sometimes(g, 20, "-flux"),
		CommonMetadata:  sometimes(g, 30, &kustomizev1.CommonMetadata{Labels: g.pairs(), Annotations: sometimes(g, 50, g.pairs())}),
		PostBuild:       sometimes(g, 50, g.postBuild()),
	}
	if g.chance(20) {
		spec.Components = []string{root.component()}
	}
	for range g.random.IntN(3) {
		patch := root.patch()
		spec.Patches = append(spec.Patches, kustomize.Patch{Patch: patch.Patch, Target: fluxSelector(patch.Target)})
	}
	if image := g.imageChange(); g.chance(35) {
		spec.Images = []kustomize.Image{{Name: image.Name, NewName: image.NewName, NewTag: image.NewTag, Digest: image.Digest}}
	}
	namespace, name := path.Split(Run)
	g.files[Entry+"/variables.yaml"] = variables
	g.files[Entry+"/app.yaml"] = toYAML(kustomizev1.Kustomization{
		TypeMeta:   metav1.TypeMeta{APIVersion: kustomizev1.GroupVersion.String(), Kind: kustomizev1.KustomizationKind},
		ObjectMeta: metav1.ObjectMeta{Namespace: path.Clean(namespace), Name: name},
		Spec:       spec,
	})
}

func (g *generator) postBuild() *kustomizev1.PostBuild {
	return &kustomizev1.PostBuild{
		Substitute: sometimes(g, 70, map[string]string{"region": pick(g, "eu", "1.10", "on", "0755", "", "two\nlines"), "replicas": "3"}),
		SubstituteFrom: pick(g,
			nil,
			[]kustomizev1.SubstituteReference{{Kind: "ConfigMap", Name: "settings"}},
			[]kustomizev1.SubstituteReference{{Kind: "ConfigMap", Name: "settings"}, {Kind: "Secret", Name: "settings"}},
			[]kustomizev1.SubstituteReference{{Kind: "Secret", Name: "settings"}}, // it lacks a variable
		),
	}
}

func fluxSelector(s *types.Selector) *kustomize.Selector {
	if s == nil {
		return nil
	}
	return &kustomize.Selector{
		Group: s.Group, Version: s.Version, Kind: s.Kind, Namespace: s.Namespace, Name: s.Name,
		LabelSelector: s.LabelSelector, AnnotationSelector: s.AnnotationSelector,
	}
}

const variables = `apiVersion: v1
kind: ConfigMap
metadata: {name: settings, namespace: flux-system}
data: {region: us, replicas: "2"}
---
apiVersion: v1
kind: Secret
metadata: {name: settings, namespace: flux-system}
data: {region: aGlkZGVuCg==}
`
