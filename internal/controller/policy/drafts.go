package policy

import (
	"bytes"
	"path"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/kustomize/api/konfig"
	kustypes "sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/yaml"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/api/changepolicy"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

// A Kustomization that has not rendered a commit, and may never, is judged by its drafts: the objects as its files have them.

// Manifest is what one file says of policies.
type Manifest struct {
	// Drafts are its ChangePolicies, and its objects that one can select.
	Drafts kubeobj.Objects
	// Entries are the paths that a kustomization file names.
	Entries []string
}

// unreadableAnnotation marks the draft that stands for a policy which cannot be read, and says why.
const unreadableAnnotation = "sluice.gitops/unreadable"

var documentStart = regexp.MustCompile(`(?m)^---.*$`)

// ParseManifest reads a file. A ChangePolicy that is not valid YAML gives a draft with no spec, which is invalid.
func ParseManifest(file string, content []byte) (manifest Manifest) {
	if isKustomizationFile(file) {
		return Manifest{Entries: entriesOf(content)}
	}
	text, _ := filetree.Text(content) // bytes that are not text describe nothing
	for _, document := range documentStart.Split(text, -1) {
		draft := &unstructured.Unstructured{}
		encoded, err := yaml.YAMLToJSON([]byte(document))
		if err == nil {
			err = draft.UnmarshalJSON(encoded)
		}
		switch {
		case err == nil && IsRelevant(draft):
			manifest.Drafts = append(manifest.Drafts, draft)
		case err != nil && filetree.HasPolicy([]byte(document)) && encoded == nil:
			manifest.Drafts = append(manifest.Drafts, unreadablePolicy(file, "it is not valid YAML"))
		}
	}
	return manifest
}

// ParseTemplate returns the policies in a file of a chart. A file with template actions gives one draft that is invalid, since only a render can tell what it says.
func ParseTemplate(file string, content []byte) kubeobj.Objects {
	if bytes.Contains(content, []byte("{{")) && filetree.HasPolicy(content) {
		return kubeobj.Objects{unreadablePolicy(file, "it is in a template that has not been rendered")}
	}
	return slices.DeleteFunc(ParseManifest(file, content).Drafts, func(draft *unstructured.Unstructured) bool { return !IsPolicy(draft) })
}

func unreadablePolicy(file, why string) *unstructured.Unstructured {
	draft := &unstructured.Unstructured{}
	draft.SetGroupVersionKind(changepolicy.GroupVersion().WithKind(changepolicy.Kind))
	draft.SetName("in " + path.Base(file))
	draft.SetAnnotations(map[string]string{unreadableAnnotation: why})
	return draft
}

// entriesOf returns the kustomization's own folder if the file is broken.
func entriesOf(content []byte) []string {
	var k kustypes.Kustomization
	if yaml.Unmarshal(content, &k) != nil {
		return []string{"."}
	}
	k.FixKustomization()
	entries := slices.Concat(k.Resources, k.Components)
	for _, patch := range k.Patches {
		if patch.Path != "" {
			entries = append(entries, patch.Path)
		}
	}
	for _, patch := range k.PatchesStrategicMerge { //nolint:staticcheck // Flux still builds the deprecated field
		entries = append(entries, string(patch))
	}
	return entries
}

func isKustomizationFile(file string) bool {
	return slices.Contains(konfig.RecognizedKustomizationFileNames(), path.Base(file))
}

// IsRelevant reports whether an object is a ChangePolicy, or of a kind that one can select.
func IsRelevant(object *unstructured.Unstructured) bool {
	return IsPolicy(object) || kubeobj.ManagesObjects(object.GroupVersionKind().GroupKind())
}

// IsPolicy reports whether an object is meant to be a ChangePolicy, even if its kind is in the wrong case or the plural.
func IsPolicy(object *unstructured.Unstructured) bool {
	isOwnGroup := object.GroupVersionKind().Group == changepolicy.GroupKind().Group
	return isOwnGroup && strings.HasPrefix(strings.ToLower(object.GetKind()), "changepolic")
}

// DraftFile is a file that has drafts.
type DraftFile struct {
	filetree.File
	Drafts kubeobj.Objects
}

// DraftFiles returns the files with drafts that a Kustomization's render of a tree would read. Read gives a file's [ParseManifest].
func DraftFiles(tree filetree.Tree, spec *api.KustomizationSpec, read func(filetree.File) Manifest) []DraftFile {
	walk := &draftWalk{tree: tree, read: read, seen: map[string]bool{}}
	for _, root := range FoldersMeantBy(tree, spec.Path) {
		walk.visit(root)
		for _, component := range spec.Components {
			for _, folder := range FoldersMeantBy(tree, within(root, component)) {
				walk.visit(folder)
			}
		}
	}
	return walk.found
}

type draftWalk struct {
	tree  filetree.Tree
	read  func(filetree.File) Manifest
	seen  map[string]bool
	found []DraftFile
}

func (w *draftWalk) visit(name string) {
	if file, isFile := w.tree.File(name); isFile {
		w.visitFile(file)
		return
	}
	for _, base := range konfig.RecognizedKustomizationFileNames() {
		if file, found := w.tree.File(path.Join(name, base)); found {
			w.visitFile(file)
			return
		}
	}
	w.visitAllBelow(name)
}

// visitAllBelow is for a folder that has no usable kustomization file.
func (w *draftWalk) visitAllBelow(dir string) {
	for file := range w.tree.Below(dir) {
		if isKustomizationFile(file.Path) || slices.Contains([]string{".yaml", ".yml"}, path.Ext(file.Path)) {
			w.visitFile(file)
		}
	}
}

func (w *draftWalk) visitFile(file filetree.File) {
	if w.seen[file.Path] {
		return
	}
	w.seen[file.Path] = true
	manifest := w.read(file)
	if len(manifest.Drafts) > 0 {
		w.found = append(w.found, DraftFile{File: file, Drafts: manifest.Drafts})
	}
	dir := path.Dir(file.Path)
	for _, entry := range manifest.Entries {
		// An entry that names nothing may be a slip for any file of the folder.
		if entry == "." || w.isMissing(dir, entry) {
			w.visitAllBelow(dir)
		} else {
			w.visit(within(dir, entry))
		}
	}
}

// localEntry leaves out a URL, a remote base and an inline patch.
var localEntry = regexp.MustCompile(`^[^:\n]*$`)

func (w *draftWalk) isMissing(dir, entry string) bool {
	isLocal := localEntry.MatchString(entry) && !strings.HasPrefix(entry, "github.com/")
	return isLocal && !exists(w.tree, within(dir, entry))
}
