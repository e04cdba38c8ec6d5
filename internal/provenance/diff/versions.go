package diff

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
)

// VersionChange is an image, a chart or a source that gets another version.
type VersionChange struct {
	// Kind is image, chart or source.
	Kind string `json:"kind"`
	Name string `json:"name"`
	// From is empty for an image that the object did not have.
	From string `json:"from"`
	To   string `json:"to"`
}

// versioned names something that has a version.
type versioned struct{ kind, name string }

// versions has the versions of each thing that one object names.
type versions map[versioned][]string

// changedVersions compares two masked documents of one object.
func changedVersions(before, after any) (changes []VersionChange) {
	was := versionsIn(before)
	is := versionsIn(after)
	for _, thing := range slices.SortedFunc(maps.Keys(is), func(a, b versioned) int { return cmp.Or(cmp.Compare(a.kind, b.kind), cmp.Compare(a.name, b.name)) }) {
		from := without(was[thing], is[thing])
		if to := without(is[thing], was[thing]); len(to) > 0 {
			changes = append(changes, VersionChange{thing.kind, thing.name, strings.Join(from, ", "), strings.Join(to, ", ")})
		}
	}
	return changes
}

func without(all, others []string) []string {
	return slices.Compact(slices.DeleteFunc(slices.Sorted(slices.Values(all)), func(version string) bool { return slices.Contains(others, version) }))
}

func versionsIn(document any) versions {
	found := versions{}
	switch textAt(document, "/kind") {
	case "HelmRelease":
		found.add("chart", textAt(document, "/spec/chart/spec/chart"), textAt(document, "/spec/chart/spec/version"))
	case "HelmChart":
		found.add("chart", textAt(document, "/spec/chart"), textAt(document, "/spec/version"))
	case "OCIRepository", "GitRepository":
		kind := "source"
		if strings.Contains(textAt(document, "/spec/layerSelector/mediaType"), "helm") {
			kind = "chart"
		}
		var version string
		for _, field := range []string{"digest", "commit", "name", "semver", "tag", "branch"} { // in Flux's order of precedence
			version = cmp.Or(version, textAt(document, "/spec/ref/"+field))
		}
		address := textAt(document, "/spec/url")
		found.add(kind, address[strings.LastIndex(address, "@")+1:], version)
	case "CustomResourceDefinition":
		return found
	}
	found.addImages("", document)
	return found
}

func (v versions) add(kind, name, version string) {
	if name != "" && version != "" {
		v[versioned{kind, name}] = append(v[versioned{kind, name}], version)
	}
}

// addImages finds a container's image, and the map of repository and tag that charts take as a value.
func (v versions) addImages(key string, value any) {
	isImage := strings.HasSuffix(strings.ToLower(key), "image") || key == "imageName"
	switch value := value.(type) {
	case string:
		if name, version := splitImage(value); isImage {
			v.add("image", name, version)
		}
	case []any:
		for _, entry := range value {
			v.addImages("", entry)
		}
	case map[string]any:
		if isImage {
			name := cmp.Or(textAt(value, "/repository"), textAt(value, "/name"), "the chart's "+key)
			v.add("image", strings.TrimPrefix(textAt(value, "/registry")+"/"+name, "/"), cmp.Or(textAt(value, "/tag"), textAt(value, "/digest")))
		}
		for inner, field := range value {
			v.addImages(inner, field)
		}
	}
}

func splitImage(image string) (name, version string) {
	name, digest, hasDigest := strings.Cut(image, "@")
	if colon := strings.LastIndex(name, ":"); colon > strings.LastIndex(name, "/") {
		return image[:colon], image[colon+1:]
	}
	if hasDigest {
		return name, digest
	}
	return name, "latest"
}

// textAt returns the text or the number at pointer, or "".
func textAt(document any, pointer string) string {
	switch value, _ := jsondoc.ValueAt(document, pointer); value.(type) {
	case nil, map[string]any, []any:
		return ""
	default:
		return fmt.Sprint(value)
	}
}
