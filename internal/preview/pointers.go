package preview

import (
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/sluice-gitops/sluice/stages/kit/yamlpos"
)

// pointers is all that one file says about which folders Flux Kustomizations render. Any map with a
// spec counts, at any depth and inside a patch's text, since a patch need not name its kind.
type pointers struct {
	paths, components []string
	// sources are the names in sourceRef. urls has the spec.url of each object, by name.
	sources []string
	urls    map[string][]string
	// variables has the values in postBuild.substitute.
	variables map[string][]string
	// readsVariables says that a spec has substituteFrom.
	readsVariables bool
	// lacksPath says that a Kustomization has no path, and so renders the top of its source, unless the file is only a patch.
	lacksPath bool
	// inPatch is set while the text of a patch is read.
	inPatch bool
	// unclear says that the file can set one of these fields in another way.
	unclear bool
}

var (
	// mayPoint matches the files that are worth parsing.
	mayPoint = regexp.MustCompile(`path|components|sourceRef|postBuild|url|fieldPath|kustomize\.toolkit`)
	// editsPointer matches the path of a JSON patch or a replacement that can change one of the fields.
	editsPointer = regexp.MustCompile(`^/?spec(?:[/.](?:path|components|sourceRef|postBuild|patches\w*|url|include)(?:[/.].*)?)?$`)
)

func pointersIn(text string) *pointers {
	found := &pointers{urls: map[string][]string{}, variables: map[string][]string{}}
	if mayPoint.MatchString(text) {
		found.addText(text)
	}
	return found
}

// addText passes over invalid YAML. That fails its build, or is the data of a generator.
func (p *pointers) addText(text string) {
	documents, _ := yamlpos.Documents(text)
	for _, document := range documents {
		p.addNode(document, "")
	}
}

// addNode takes a node, and the key of the nearest map above it.
func (p *pointers) addNode(node *yaml.Node, key string) {
	switch node.Kind {
	case yaml.ScalarNode:
		switch key {
		case "patch", "patchesStrategicMerge":
			if strings.Contains(node.Value, ":") {
				wasInPatch := p.inPatch
				p.inPatch = true
				p.addText(node.Value)
				p.inPatch = wasInPatch
			}
		case "path", "fieldPaths":
			p.unclear = p.unclear || editsPointer.MatchString(node.Value)
		}
	case yaml.SequenceNode:
		for _, entry := range node.Content {
			p.addNode(entry, key)
		}
	case yaml.MappingNode:
		if yamlpos.Text(node, "kind") == "CustomResourceDefinition" {
			return
		}
		p.addSpec(node)
		for i := 0; i+1 < len(node.Content); i += 2 {
			p.addNode(node.Content[i+1], node.Content[i].Value)
		}
	case yaml.AliasNode: // its anchor is visited, but under another key
		p.unclear = p.unclear || key == "patch" || (key == "path" && editsPointer.MatchString(node.Alias.Value))
	default:
	}
}

func (p *pointers) addSpec(object *yaml.Node) {
	spec, _ := yamlpos.Child(object, "spec")
	if spec == nil {
		return
	}
	isKustomization := strings.HasPrefix(yamlpos.Text(object, "apiVersion"), "kustomize.toolkit.fluxcd.io/") && !p.inPatch
	if written := yamlpos.Text(spec, "path"); written != "" {
		p.paths = append(p.paths, written)
	} else if isKustomization {
		p.lacksPath = true
	}
	if components, _ := yamlpos.Child(spec, "components"); components != nil && yamlpos.Text(object, "kind") != "FluxInstance" {
		for _, component := range components.Content {
			p.components = append(p.components, yamlpos.Resolve(component).Value)
		}
	}
	if source := yamlpos.Text(spec, "sourceRef", "name"); source != "" && yamlpos.Text(spec, "sourceRef", "kind") != "HelmRepository" {
		p.sources = append(p.sources, source)
	}
	if url := yamlpos.Text(spec, "url"); url != "" {
		name := yamlpos.Text(object, "metadata", "name")
		p.urls[name] = append(p.urls[name], url)
	}
	if include, _ := yamlpos.Child(spec, "include"); include != nil {
		p.unclear = true
	}
	postBuild, _ := yamlpos.Child(spec, "postBuild")
	if from, _ := yamlpos.Child(postBuild, "substituteFrom"); from != nil {
		p.readsVariables = true
	}
	if values, _ := yamlpos.Child(postBuild, "substitute"); values != nil {
		for i := 0; i+1 < len(values.Content); i += 2 {
			name := values.Content[i].Value
			p.readsVariables = p.readsVariables || name == "<<"
			p.variables[name] = append(p.variables[name], yamlpos.Resolve(values.Content[i+1]).Value)
		}
	}
}
