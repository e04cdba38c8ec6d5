package findings

import (
	"slices"

	"go.yaml.in/yaml/v3"
	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/yamlpos"
)

// subjectOf returns the kind and name in the body of a strategic merge patch with a target.
func subjectOf(p *provenance.Patch) (kind, name string) {
	if document := bodyOf(p); document != nil {
		return yamlpos.Text(document, "kind"), yamlpos.Text(document, "metadata", "name")
	}
	return "", ""
}

func bodyOf(p *provenance.Patch) *kyaml.Node {
	documents := patchDocuments(p.Use())
	if i := slices.IndexFunc(documents, func(document *kyaml.Node) bool { return document.Kind == kyaml.MappingNode }); i >= 0 {
		return documents[i]
	}
	return nil
}

// patchDocuments parses the text of a patch. Text that does not parse has no documents.
func patchDocuments(use *stages.PatchUse) []*kyaml.Node {
	documents, _ := yamlpos.Documents(use.Text)
	return documents
}

func isBlank(use *stages.PatchUse) bool {
	return !slices.ContainsFunc(patchDocuments(use), func(document *yaml.Node) bool { return len(document.Content) > 0 })
}
