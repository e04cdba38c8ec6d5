package kustomize

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/resource"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
	"github.com/sluice-gitops/sluice/stages/kit/yamlpos"
)

// level is one kustomization in the walk: the root, a base or a component.
type level struct {
	Dir           string              `json:"dir"`
	File          string              `json:"file"`
	Kustomization types.Kustomization `json:"kustomization"`
	// Places has the position of each field and list entry. Its keys are lower-case, since kustomize
	// ignores the case of keys.
	Places map[string]place `json:"places"`
	// Origin is set if the root asks for build metadata.
	Origin *resource.Origin `json:"origin,omitempty"`

	parent *level
	// url is the entry that names this kustomization, if it is a remote base.
	url    string
	within []stages.Inclusion
}

// place is a setting's position, and the name that its author wrote.
type place struct {
	stages.Origin
	Field string `json:"field"`
}

func entryName(field string, i int) string { return fmt.Sprintf("%s[%d]", field, i) }

func (l *level) place(field string) place {
	if found, ok := l.Places[strings.ToLower(field)]; ok {
		return found
	}
	return place{Origin: stages.Origin{At: stages.At(l.File, 0)}, Field: field}
}

func (l *level) entry(field string, i int) place { return l.place(entryName(field, i)) }

func (l *level) setPlace(field string, p place) { l.Places[strings.ToLower(field)] = p }

// kustomizationFile returns the kustomization in dir, or "" if it has none.
func (r *Render) kustomizationFile(dir string) (string, error) {
	var found []string
	for _, name := range konfig.RecognizedKustomizationFileNames() {
		if file := join(dir, name); r.tree.HasFile(file) {
			found = append(found, file)
		}
	}
	switch len(found) {
	case 0:
		return "", nil
	case 1:
		return found[0], nil
	}
	return "", fmt.Errorf("%s has more than one kustomization file: %s", dir, strings.Join(found, ", "))
}

// readLevel reads a kustomization file with decode.
func (r *Render) readLevel(file string, decode func(*types.Kustomization, []byte) error) (*level, error) {
	text, err := r.readText(file)
	if err != nil {
		return nil, err
	}
	if err := yamlpos.Check(text); err != nil {
		return nil, fileError(file, 0, "%w", err)
	}
	l := &level{Dir: folderOf(file), File: file, Places: map[string]place{}}
	documents, syntaxErr := yamlpos.Documents(text)
	if len(documents) > 0 {
		l.locate(strings.Split(text, "\n"), documents[0])
	}
	if err := decode(&l.Kustomization, []byte(text)); err != nil {
		if syntax, ok := errors.AsType[*yamlpos.SyntaxError](syntaxErr); ok {
			return nil, fileError(file, syntax.Line, "invalid YAML: %s", syntax.Problem)
		}
		_, unknown, _ := strings.Cut(err.Error(), "unknown field ")
		return nil, fileError(file, yamlpos.KeyLine(documents, strings.Trim(unknown, `"`)), "%w", err)
	}
	return l, nil
}

// locate records the position of each field and list entry of a kustomization's document.
func (l *level) locate(lines []string, document *yaml.Node) {
	at := func(line int) stages.Position { return stages.At(l.File, line) }
	for i := 0; document.Kind == yaml.MappingNode && i+1 < len(document.Content); i += 2 {
		key := document.Content[i]
		value := yamlpos.Resolve(document.Content[i+1])
		l.setPlace(key.Value, place{Origin: stages.Origin{At: at(key.Line)}, Field: key.Value})
		if value.Kind != yaml.SequenceNode {
			continue
		}
		for n, entry := range value.Content {
			p := place{Origin: stages.Origin{At: at(yamlpos.EntryLine(lines, entry.Line))}, Field: entryName(key.Value, n)}
			inline, _ := yamlpos.Child(entry, "patch")
			if line := max(yamlpos.BlockLine(entry), yamlpos.BlockLine(inline)); line > 0 {
				p.Text = at(line)
			}
			l.setPlace(p.Field, p)
		}
	}
}

// normalize folds deprecated fields into their successors, and checks the result.
func (l *level) normalize() error {
	k := &l.Kustomization
	for i := range k.Bases {
		l.setPlace(entryName("resources", len(k.Resources)+i), l.entry("bases", i))
	}
	for i := range k.ImageTags {
		l.setPlace(entryName("images", len(k.Images)+i), l.entry("imageTags", i))
	}
	k.FixKustomization()
	if k.CheckEmpty() != nil {
		return fileError(l.File, 0, "the kustomization is empty")
	}
	if problems := k.EnforceFields(); len(problems) > 0 {
		return fileError(l.File, 0, "%s", strings.Join(problems, "; "))
	}
	return nil
}

// openLevel reads the base or component in dir, which parent names as entry.
func (r *Render) openLevel(parent *level, entry string, inclusion stages.Inclusion) (*level, error) {
	dir := inclusion.Dir
	var url string
	if r.tree.Remotes.Bases[entry] != "" {
		url = entry
	}
	if err := checkCycle(parent, dir, url); err != nil {
		return nil, err
	}
	file, err := r.kustomizationFile(dir)
	if err != nil {
		return nil, err
	}
	if file == "" {
		return nil, fmt.Errorf("the folder %s has no kustomization.yaml", dir)
	}
	l, err := r.readLevel(file, (*types.Kustomization).Unmarshal)
	if err != nil {
		return nil, err
	}
	if err := l.normalize(); err != nil {
		return nil, err
	}
	switch isComponent := l.Kustomization.Kind == types.ComponentKind; {
	case isComponent && !inclusion.Component:
		return nil, fmt.Errorf("%s is a Component: list it under components", file)
	case !isComponent && inclusion.Component:
		return nil, fmt.Errorf("%s is not of kind Component: list it under resources", file)
	}
	l.parent = parent
	l.url = url
	l.within = append(slices.Clone(parent.within), inclusion)
	if parent.Origin != nil {
		l.Origin = parent.Origin.Append(entry)
	}
	return l, r.adoptSchema(l)
}

// checkCycle detects cycles as kustomize does. Kustomize clones each URL separately, so folders are
// compared within one clone, and URLs by their text.
func checkCycle(parent *level, dir, url string) error {
	_, within := filetree.SplitRemote(dir)
	for above := parent; above != nil; above = above.parent {
		switch {
		case url != "" && strings.HasPrefix(above.url, url):
			return fmt.Errorf("cycle of remote bases: %s is being built", redactURL(above.url))
		case url != "":
		case within == "." || dir == above.Dir || strings.HasPrefix(above.Dir, dir+"/"):
			return cycleError(parent, above, dir)
		case above.url != "":
			return nil
		}
	}
	return nil
}

func cycleError(from, visited *level, dir string) error {
	if dir != visited.Dir {
		return fmt.Errorf("cycle: %s holds %s, which is being built, and kustomize allows no such base", dir, visited.Dir)
	}
	chain := []string{dir}
	for l := from; l != visited.parent; l = l.parent {
		chain = append(chain, l.Dir)
	}
	slices.Reverse(chain)
	return fmt.Errorf("cycle of bases: %s", strings.Join(chain, " → "))
}

// builtinOrigin returns the build metadata of a step that the kustomization itself configures.
func (l *level) builtinOrigin(kind string) *resource.Origin {
	if l.Origin == nil {
		return nil
	}
	origin := &resource.Origin{Repo: l.Origin.Repo, Ref: l.Origin.Ref, ConfiguredIn: path.Join(l.Origin.Path, path.Base(l.File))}
	origin.ConfiguredBy.APIVersion = konfig.BuiltinPluginApiVersion
	origin.ConfiguredBy.Kind = kind
	return origin
}
