package preview

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/fluxcd/pkg/apis/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
)

// Flux's source-watcher makes ExternalArtifacts from ArtifactGenerators. With
// no cluster to ask, a preview makes the plain copies itself.
const (
	generatorKind        = "ArtifactGenerator"
	externalArtifactKind = "ExternalArtifact"
)

type generatorSpec struct {
	Sources []struct {
		Alias     string `json:"alias"`
		Kind      string `json:"kind"`
		Name      string `json:"name"`
		Namespace string `json:"namespace"`
	} `json:"sources"`
	Artifacts []struct {
		Name string     `json:"name"`
		Copy []copyRule `json:"copy"`
	} `json:"artifacts"`
}

type copyRule struct {
	From     string   `json:"from"`
	To       string   `json:"to"`
	Exclude  []string `json:"exclude"`
	Strategy string   `json:"strategy"`
	Optional bool     `json:"optional"`
}

// copyFrom is a rule with its source found.
type copyFrom struct {
	copyRule
	source  source
	pattern string
}

// decodeGenerator returns an empty spec for an invalid generator, which makes no artifact.
func decodeGenerator(object *unstructured.Unstructured) generatorSpec {
	var spec generatorSpec
	fields, _ := object.Object["spec"].(map[string]any)
	if runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &spec) != nil {
		return generatorSpec{}
	}
	return spec
}

func (w *walk) generatedSource(n *node, known catalog, key objectKey) source {
	generator := decodeGenerator(known[key].Final)
	sources := map[string]source{}
	for _, s := range generator.Sources {
		if s.Kind == externalArtifactKind {
			n.skipForSource(key, "is generated from another generated artifact")
			return source{name: key.String()}
		}
		sources["@"+s.Alias] = w.findSource(n, known, objectKey{key.cluster, s.Kind, cmp.Or(s.Namespace, key.namespace), s.Name})
	}
	generated := source{name: key.String(), copies: []copyFrom{}}
	for _, artifact := range generator.Artifacts {
		if artifact.Name != key.name {
			continue
		}
		for _, rule := range artifact.Copy {
			alias, pattern, _ := strings.Cut(rule.From, "/")
			from, declared := sources[alias]
			if !declared {
				n.problem = n.errorAt("/spec/sourceRef", fmt.Errorf("%s copies from %s, which its generator does not list", key, alias))
			} else if rule.Strategy != "" && rule.Strategy != "Overwrite" {
				n.skipForSource(key, "is generated with the strategy "+rule.Strategy)
			}
			generated.copies = append(generated.copies, copyFrom{copyRule: rule, source: from, pattern: pattern})
		}
	}
	return generated
}

// assemble stores the tree that a generated source's copies make. Later copies win.
func (w *walk) assemble(ctx context.Context, generated source) (filetree.Artifact, error) {
	payloads := w.previewer.engine.NewPayloads()
	files := map[string]filetree.File{}
	origins := map[string]stages.Position{}
	for _, rule := range generated.copies {
		artifact, err := w.fetch(ctx, rule.source)
		if err != nil {
			return filetree.Artifact{}, err
		}
		tree, err := stages.GetTree(ctx, payloads.Content, artifact.Tree)
		if err != nil {
			return filetree.Artifact{}, err
		}
		copied := 0
		for _, file := range tree.Files {
			origin := stages.Position{Source: rule.source.name, File: file.Path}
			file.Path = rule.destination(file.Path)
			if file.Path != "" {
				origins[file.Path] = origin
				files[file.Path] = file
				copied++
			}
		}
		if copied == 0 && !rule.Optional {
			return filetree.Artifact{}, stages.Fail(meta.ArtifactFailedReason, fmt.Errorf("%s copies %s, which matches no file", generated.name, rule.From))
		}
	}
	tree := filetree.Tree{Files: slices.SortedFunc(maps.Values(files), func(a, b filetree.File) int { return strings.Compare(a.Path, b.Path) })}
	w.mu.Lock()
	w.copies[generated.name] = origins
	w.mu.Unlock()
	digest, err := stages.PutTree(ctx, payloads.Content, tree)
	return filetree.Artifact{Tree: digest}, err
}

// destination returns where the rule puts file, or "" if the rule does not match. Paths work as in cp.
func (c copyFrom) destination(file string) string {
	to := strings.TrimPrefix(c.To, "@artifact/")
	pattern := path.Clean(c.pattern)
	base, _ := doublestar.SplitPattern(pattern)
	var name string
	switch {
	case pattern == file && to != "" && !strings.HasSuffix(to, "/"):
	case pattern == file:
		name = path.Base(file)
	case pattern == "." || strings.HasPrefix(file, pattern+"/"):
		base = pattern
		name = strings.TrimPrefix(file, path.Dir(pattern)+"/")
	case !doublestar.MatchUnvalidated(strings.ReplaceAll(pattern, "**", "*")+"/**", file):
		return ""
	default:
		name = strings.TrimPrefix(file, strings.TrimSuffix(pattern, "**"))
	}
	for _, excluded := range c.Exclude {
		for _, form := range []string{file, strings.TrimPrefix(file, base+"/"), path.Base(file)} {
			if doublestar.MatchUnvalidated(excluded, form) {
				return ""
			}
		}
	}
	return path.Join(to, name)
}
