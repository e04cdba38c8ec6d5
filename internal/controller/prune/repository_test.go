package prune_test

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/sluice-gitops/sluice/stages/kit/filetree"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

// folder is what one Kustomization renders. Each object and each child has a file of its own.
type folder struct {
	objects []string
	// children has each child's folder, by the child's name.
	children map[string]string
	broken   bool
	// immutable has each object's immutable field. Only the folder "root" has it, wherever the object is.
	immutable map[string]int
	// texts has files that no render of the model reads, by name.
	texts map[string]string
}

// revision has the folders of one commit, by path. The Kustomization "root" renders the folder "root".
type revision map[string]folder

func (r revision) clone() revision {
	copied := revision{}
	for name, f := range r {
		copied[name] = folder{
			objects: slices.Clone(f.objects), children: maps.Collect(maps.All(f.children)), broken: f.broken, immutable: maps.Collect(maps.All(f.immutable)),
			texts: maps.Clone(f.texts),
		}
	}
	return copied
}

func (r revision) edit(dir string, change func(*folder)) {
	f := r[dir]
	if f.children == nil {
		f.children = map[string]string{}
	}
	change(&f)
	r[dir] = f
}

func (r revision) add(dir string, objects ...string) {
	r.edit(dir, func(f *folder) { f.objects = append(f.objects, objects...) })
}

func (r revision) remove(objects ...string) {
	for dir := range r {
		r.edit(dir, func(f *folder) {
			f.objects = slices.DeleteFunc(f.objects, func(object string) bool { return slices.Contains(objects, object) })
		})
	}
}

func (r revision) move(object, to string) {
	r.remove(object)
	r.add(to, object)
}

func (r revision) addChild(parent, name, dir string) {
	r.edit(parent, func(f *folder) { f.children[name] = dir })
	r.edit(dir, func(*folder) {})
}

func (r revision) removeChild(name string) {
	for _, f := range r {
		delete(f.children, name)
	}
}

func (r revision) setBroken(dir string, broken bool) {
	r.edit(dir, func(f *folder) { f.broken = broken })
}

func (r revision) write(file, text string) {
	r.edit(path.Dir(file), func(f *folder) {
		f.texts = maps.Collect(maps.All(f.texts))
		f.texts[path.Base(file)] = text
	})
}

// below returns dir and the folders of all its descendants, in order.
func (r revision) below(dir string) []string {
	dirs := []string{dir}
	for _, name := range slices.Sorted(maps.Keys(r[dir].children)) {
		dirs = append(dirs, r.below(r[dir].children[name])...)
	}
	return dirs
}

// objects returns all that the revision asks for.
func (r revision) objects() (names []string) {
	for _, dir := range r.below("root") {
		names = append(names, r[dir].objects...)
	}
	return slices.Sorted(slices.Values(names))
}

func (r revision) tree() (tree filetree.Tree) {
	for dir, f := range r {
		for _, object := range f.objects {
			tree.Files = append(tree.Files, filetree.File{Path: dir + "/" + object + ".yaml", Digest: fmt.Sprint(object, r["root"].immutable[object])})
		}
		for name, childDir := range f.children {
			tree.Files = append(tree.Files, filetree.File{Path: dir + "/" + name + ".yaml", Digest: childDir})
		}
		for name, text := range f.texts {
			tree.Files = append(tree.Files, filetree.File{Path: dir + "/" + name, Digest: text})
		}
		if f.broken {
			tree.Files = append(tree.Files, filetree.File{Path: dir + "/broken.yaml", Digest: "broken"})
		}
	}
	slices.SortFunc(tree.Files, func(a, b filetree.File) int { return strings.Compare(a.Path, b.Path) })
	return tree
}

// render returns the objects of a folder, and what was read for them.
func (r revision) render(dir string) (objects kubeobj.Objects, reads filetree.Reads) {
	reads.Listings = []string{dir}
	for _, name := range r[dir].objects {
		objects = append(objects, manifest(name))
		reads.Files = append(reads.Files, dir+"/"+name+".yaml")
		for _, value := range r[name].objects { // a HelmRelease's values are in the folder of its name
			reads.Files = append(reads.Files, name+"/"+value+".yaml")
		}
		if releaseOf(name) != "" {
			reads.Listings = append(reads.Listings, name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(r[dir].children)) {
		child := &unstructured.Unstructured{Object: map[string]any{"spec": map[string]any{
			"path": r[dir].children[name], "prune": true, "sourceRef": map[string]any{"kind": "GitRepository", "name": "repo"},
		}}}
		child.SetGroupVersionKind(kustomizev1.GroupVersion.WithKind(kustomizev1.KustomizationKind))
		child.SetNamespace(namespace)
		child.SetName(name)
		objects = append(objects, child)
		reads.Files = append(reads.Files, dir+"/"+name+".yaml")
	}
	return objects, reads
}

// manifest returns a ConfigMap, unless the name starts with "pvc" or is that of a HelmRelease.
func manifest(name string) *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	object.SetAPIVersion("v1")
	object.SetKind("ConfigMap")
	object.SetNamespace(namespace)
	object.SetName(name)
	if strings.HasPrefix(name, "pvc") {
		object.SetKind("PersistentVolumeClaim")
	}
	if release := releaseOf(name); release != "" {
		object.SetGroupVersionKind(helmv2.GroupVersion.WithKind(helmv2.HelmReleaseKind))
		object.Object["spec"] = map[string]any{"releaseName": release}
	}
	return object
}
