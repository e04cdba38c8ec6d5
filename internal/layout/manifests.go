package layout

import (
	"path"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/sluice-gitops/sluice/internal/buildfiles"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
	"github.com/sluice-gitops/sluice/stages/kit/yamlpos"
)

const (
	syncFile           = "gotk-sync.yaml"
	kustomizationGroup = "kustomize.toolkit.fluxcd.io/v"
)

// manifest is what one file says about clusters, as it is written.
type manifest struct {
	// names and paths are those of its Flux Kustomizations and ResourceSets. A patch of one counts too.
	names, paths []string
	// ownPaths are those of paths whose source is surely this repository, or an artifact that may be made from a folder of it.
	ownPaths []string
	// syncs are those of its FluxInstances, or of the values for one.
	syncs []sync
}

type sync struct{ url, path string }

// readManifests returns the files that have a Flux Kustomization, a ResourceSet or a sync, and each gotk-sync.yaml.
func readManifests(index *buildfiles.Index) map[string]manifest {
	manifests := map[string]manifest{}
	for _, file := range index.Tree.Files {
		if extension := path.Ext(file.Path); extension != ".yaml" && extension != ".yml" {
			continue
		}
		var found manifest
		if text := index.Read(file.Path); mayMatter(text) {
			documents, _ := yamlpos.Documents(text) // a render reports invalid YAML
			for _, document := range documents {
				found.add(document)
			}
			if len(documents) == 0 && strings.Contains(text, "\nkind: Kustomization") && strings.Contains(text, "apiVersion: "+kustomizationGroup) {
				found.names = []string{file.Path} // a cluster must not go unchecked because its file is broken
			}
		}
		if len(found.names)+len(found.syncs) > 0 || path.Base(file.Path) == syncFile {
			manifests[file.Path] = found
		}
	}
	return manifests
}

func mayMatter(text string) bool {
	hasValues := strings.Contains(text, "instance") && strings.Contains(text, "sync")
	return hasValues || strings.Contains(text, kustomizationGroup) || strings.Contains(text, kubeobj.OperatorGroup+"/v")
}

func (m *manifest) add(document *yaml.Node) {
	apiVersion := yamlpos.Text(document, "apiVersion")
	switch kind := yamlpos.Text(document, "kind"); {
	case kind == "Kustomization" && strings.HasPrefix(apiVersion, kustomizationGroup):
		m.addApplier(document)
	case kind == kubeobj.ResourceSetKind:
		m.addApplier(document)
		spec, _ := yamlpos.Child(document, "spec")
		if resources, _ := yamlpos.Child(spec, "resources"); resources != nil {
			for _, resource := range resources.Content {
				m.addPath(resource)
			}
		}
	case kind == "FluxInstance":
		m.addSync(document, "spec", "sync")
	case kind == "HelmRelease":
		m.addSync(document, "spec", "values", "instance", "sync")
	case kind == "":
		m.addSync(document, "instance", "sync")
	}
}

func (m *manifest) addApplier(document *yaml.Node) {
	m.names = append(m.names, yamlpos.Text(document, "metadata", "namespace")+"/"+yamlpos.Text(document, "metadata", "name"))
	m.addPath(document)
}

// addPath leaves out a path to the top of a source, which any repository may have.
func (m *manifest) addPath(document *yaml.Node) {
	written := clean(yamlpos.Text(document, "spec", "path"))
	if written == "." {
		return
	}
	m.paths = append(m.paths, written)
	kind := yamlpos.Text(document, "spec", "sourceRef", "kind")
	if kind == "OCIRepository" || kind == "Bucket" || yamlpos.Text(document, "spec", "sourceRef", "name") == "flux-system" {
		m.ownPaths = append(m.ownPaths, written)
	}
}

func (m *manifest) addSync(document *yaml.Node, keys ...string) {
	if written := yamlpos.Text(document, append(keys, "path")...); written != "" {
		m.syncs = append(m.syncs, sync{url: yamlpos.Text(document, append(keys, "url")...), path: clean(written)})
	}
}

func clean(written string) string { return path.Join(".", path.Clean("/"+written)) }
