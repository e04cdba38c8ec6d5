package kustomize

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/filters/nameref"
	"sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/plainyaml"
)

// fixReferences rewrites the fields that name an object which has been renamed.
func (r *Render) fixReferences() error {
	index := indexReferrals(r.acc.objects)
	references := r.acc.specs.orDefault().NameReference
	return r.onEach(stages.StepNameReference, place{}, r.acc.objects, func(o *object) error {
		var filters []nameref.Filter
		original := o.res.OrgId()
		for _, reference := range references {
			for _, field := range reference.Referrers {
				if !original.IsSelected(&field.Gvk) {
					continue
				}
				// The first filter always runs, since each also checks the referrer's metadata.
				if len(filters) == 0 || mayHaveField(o.res.YNode(), field.Path) {
					filters = append(filters, nameref.Filter{Referrer: o.res, NameFieldToUpdate: field, ReferralTarget: reference.Gvk})
				}
			}
		}
		if len(filters) == 0 {
			return nil
		}
		candidates, err := asResMap(index.candidates(o)...).SubsetThatCouldBeReferencedByResource(o.res)
		for i := 0; err == nil && i < len(filters); i++ {
			filters[i].ReferralCandidates = candidates
			err = o.res.ApplyFilter(filters[i])
		}
		return err
	})
}

// mayHaveField returns false only if kustomize's walk along the path of a field spec would end at missing keys,
// with no error. Most of the fields that can name an object are missing.
func mayHaveField(node *yaml.Node, path string) bool {
	key, rest, _ := strings.Cut(path, "/")
	// A filter may add a namespace beside a name. Other keys than words have a meaning of their own.
	if key == yaml.NamespaceField || !plainyaml.IsWord(key) {
		return true
	}
	switch node.Kind {
	case yaml.SequenceNode:
		return slices.ContainsFunc(node.Content, func(entry *yaml.Node) bool { return mayHaveField(entry, path) })
	case yaml.MappingNode:
		for i := 0; i+1 < len(node.Content); i += 2 {
			if node.Content[i].Value == key && mayHaveField(node.Content[i+1], rest) {
				return true
			}
		}
		return false
	}
	return true
}

// referrals is an index of the few objects that one referrer may refer to. Kustomize tries every
// object for every field, which is quadratic.
type referrals struct {
	byWord   map[string][]*object
	position map[*object]int
}

func indexReferrals(objects []*object) referrals {
	index := referrals{byWord: map[string][]*object{}, position: map[*object]int{}}
	moves := map[[2]string]bool{}
	for i, o := range objects {
		index.position[o] = i
		for _, previous := range o.res.PrevIds() {
			index.byWord[previous.Name] = append(index.byWord[previous.Name], o)
		}
		// For a reference with a namespace, the filter also checks whether any object was originally in that
		// namespace. One object for each pair of old and new namespace is enough for that.
		if move := [2]string{o.res.OrgId().EffectiveNamespace(), o.res.GetNamespace()}; !moves[move] {
			moves[move] = true
			index.byWord[move[0]] = append(index.byWord[move[0]], o)
		}
	}
	return index
}

// candidates returns the objects whose previous name or namespace appears anywhere in referrer.
func (x referrals) candidates(referrer *object) []*object {
	found := map[*object]bool{}
	tried := map[string]bool{}
	var try func(word string)
	try = func(word string) {
		if len(x.byWord[word]) == 0 || tried[word] {
			return
		}
		tried[word] = true
		for _, o := range x.byWord[word] {
			found[o] = true
			try(o.key.name) // one filter's result is the next one's input
			try(o.res.GetNamespace())
		}
	}
	var walk func(node *yaml.Node)
	walk = func(node *yaml.Node) {
		try(node.Value)
		for _, child := range node.Content {
			walk(child)
		}
	}
	walk(referrer.res.YNode())
	return slices.SortedFunc(maps.Keys(found), func(a, b *object) int { return cmp.Compare(x.position[a], x.position[b]) })
}
