package oracle

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/fluxcd/pkg/kustomize"
	"github.com/fluxcd/pkg/sourceignore"
	"github.com/fluxcd/pkg/ssa"
	ssautils "github.com/fluxcd/pkg/ssa/utils"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/resmap"

	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

// artifact is a folder with what source-controller would archive.
type artifact string

func (a artifact) fill(root, ignore string) error {
	domain := strings.Split(root, string(filepath.Separator))
	patterns, err := sourceignore.LoadIgnorePatterns(root, domain)
	if err != nil {
		return err
	}
	patterns = append(patterns, sourceignore.ReadPatterns(strings.NewReader(ignore), domain)...)
	ignored := sourceignore.NewDefaultMatcher(nil, domain)
	if len(patterns) > 0 {
		ignored = sourceignore.NewMatcher(append(sourceignore.VCSPatterns(domain), patterns...))
	}
	return fs.WalkDir(os.DirFS(root), ".", func(name string, item fs.DirEntry, err error) error {
		if err != nil || !item.Type().IsRegular() || ignored.Match(slices.Concat(domain, strings.Split(name, "/")), false) {
			return err
		}
		content, err := os.ReadFile(filepath.Join(root, name))
		if err != nil {
			return err
		}
		if err := os.MkdirAll(filepath.Join(string(a), filepath.Dir(name)), 0o700); err != nil {
			return err
		}
		return os.WriteFile(filepath.Join(string(a), name), content, 0o600)
	})
}

// build runs Flux's generator and kustomize, and undoes the generator's edit.
func (a artifact) build(path string, owner unstructured.Unstructured) (resmap.ResMap, error) {
	dir := filepath.Join(string(a), path)
	generator := kustomize.NewGenerator(string(a), owner)
	manifest, file, _, err := generator.GenerateManifest(dir)
	if err != nil {
		return nil, err
	}
	if original, err := os.ReadFile(file); err == nil && len(original) > 0 {
		defer func() { _ = os.WriteFile(file, original, 0o600) }()
	} else {
		defer func() { _ = os.Remove(file) }()
	}
	if err := os.WriteFile(file, manifest, 0o600); err != nil {
		return nil, err
	}
	return kustomize.SecureBuild(string(a), dir, false)
}

// plain renders path as kustomize would, with Flux's help only for a missing kustomization.yaml.
func (a artifact) plain(path string) (objects kubeobj.Objects, err error) {
	var built resmap.ResMap
	if slices.ContainsFunc(konfig.RecognizedKustomizationFileNames(), func(name string) bool {
		_, err := os.Stat(filepath.Join(string(a), path, name))
		return err == nil
	}) {
		built, err = kustomize.SecureBuild(string(a), filepath.Join(string(a), path), false)
	} else {
		built, err = a.build(path, unstructured.Unstructured{})
	}
	if err != nil {
		return nil, err
	}
	return read(built)
}

// reconcile does what kustomize-controller does before it applies, but for decryption.
func (a artifact) reconcile(ctx context.Context, cluster client.Client, owner *kustomizev1.Kustomization) (kubeobj.Objects, error) {
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(owner)
	if err != nil {
		return nil, err
	}
	built, err := a.build(owner.Spec.Path, unstructured.Unstructured{Object: fields})
	if err != nil {
		return nil, err
	}
	for _, resource := range built.Resources() {
		if resource.GetName() == "" || resource.GetKind() == "" || resource.GetApiVersion() == "" {
			return nil, fmt.Errorf("not a Kubernetes object: %s", resource)
		}
		if owner.Spec.PostBuild == nil {
			continue
		}
		changed, err := kustomize.SubstituteVariables(ctx, cluster, unstructured.Unstructured{Object: fields}, resource,
			kustomize.SubstituteWithStrict(true),
			kustomize.SubstituteWithAlways(owner.GetSubstituteStrategy() == kustomizev1.SubstituteStrategyAlways))
		if err == nil && changed != nil {
			_, err = built.Replace(resource)
		}
		if err != nil {
			return nil, err
		}
	}
	objects, err := read(built)
	if err != nil {
		return nil, err
	}
	ssa.NewResourceManager(nil, nil, ssa.Owner{Group: kustomizev1.GroupVersion.Group}).SetOwnerLabels(objects, owner.Name, owner.Namespace)
	if common := owner.Spec.CommonMetadata; common != nil {
		ssautils.SetCommonMetadata(objects, common.Labels, common.Annotations)
	}
	return objects, nil
}

func read(built resmap.ResMap) (kubeobj.Objects, error) {
	text, err := built.AsYaml()
	if err != nil {
		return nil, err
	}
	return ssautils.ReadObjects(bytes.NewReader(text))
}
