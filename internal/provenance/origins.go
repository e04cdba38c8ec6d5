package provenance

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"

	"github.com/sluice-gitops/sluice/internal/provenance/internal/show"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
	"github.com/sluice-gitops/sluice/stages/kit/yamlpos"
)

// Origins returns where the fields of a rendered Flux Kustomization, HelmRelease or ResourceSet were written.
// source names the source of that object's own run.
func (o *Object) Origins(source string) stages.Origins {
	root := o.fold().root
	var variables []string
	if substitute := root.at("/spec/postBuild/substitute"); substitute != nil {
		variables = slices.Sorted(maps.Keys(substitute.fields))
	}
	pointers := SpecPointers(variables, func(entry string) bool { return root.at(entry) != nil })
	if o.Identity().ID.Kind == helmv2.HelmReleaseKind {
		pointers = releasePointers(root)
	}
	if o.Identity().ID.Kind == kubeobj.ResourceSetKind {
		pointers = []string{"", "/spec/inputs", "/spec/inputsFrom", resourcesTemplate}
		if resources := root.at("/spec/resources"); resources != nil {
			resources.walk("/spec/resources", func(pointer string, _ *field) { pointers = append(pointers, pointer) })
		}
	}
	written := map[string]string{}
	for _, pointer := range pointers {
		written[pointer] = pointer
	}
	return o.OriginsOf(source, written)
}

// decidingFields has the lists of a spec, and the field that decides who wrote an entry of each.
func decidingFields() map[string]string {
	return map[string]string{"patches": "/patch", "images": "/newTag", "components": "", "patchesStrategicMerge": "", "patchesJson6902": ""}
}

// SpecPointers lists the fields of a Kustomization whose origins a run can use.
// has reports whether the Kustomization has the list entry at a JSON pointer.
func SpecPointers(variables []string, has func(entry string) bool) []string {
	pointers := []string{""}
	for _, name := range []string{"path", "sourceRef", "dependsOn", "targetNamespace", "namePrefix", "nameSuffix", "buildMetadata", "commonMetadata", "postBuild"} {
		pointers = append(pointers, "/spec/"+name)
	}
	for list := range decidingFields() {
		for i := 0; has("/spec/" + list + "/" + strconv.Itoa(i)); i++ {
			pointers = append(pointers, "/spec/"+list+"/"+strconv.Itoa(i))
		}
	}
	for _, name := range variables {
		pointers = append(pointers, jsondoc.JoinPointer("/spec/postBuild/substitute", name))
	}
	return pointers
}

// OriginsOf is [Object.Origins] for a Kustomization that is made from o, as a member is from its
// Fleet. written maps each of the Kustomization's [SpecPointers] to the pointer in o.
func (o *Object) OriginsOf(source string, written map[string]string) stages.Origins {
	origins := stages.Origins{}
	root := o.fold().root
	for wanted, pointer := range written {
		f := root.at(pointer)
		if f == nil {
			continue
		}
		var decidedBy string
		keys := jsondoc.SplitPointer(wanted)
		isSpecEntry := len(keys) == 3
		isRendererEntry := len(keys) == 6 && keys[1] == "postRenderers"
		if isSpecEntry || isRendererEntry {
			decidedBy = decidingFields()[keys[len(keys)-2]]
		}
		origin := o.origin(pointer, o.author(cmp.Or(f.at(decidedBy), f)), decidedBy)
		origin.At = o.run.RelativeTo(source, origin.At)
		origin.Text = o.run.RelativeTo(source, origin.Text)
		origin.Unresolved = o.run.hasUnknownVariables() && f.child("target") != nil && len(VariablesIn(f.child("target").value())) > 0
		isDecryptedValue := strings.HasPrefix(wanted, "/spec/values/") && o.holdsDecrypted(f)
		origin.Secret = origin.Secret || isDecryptedValue || o.IsSecret(pointer)
		origins[wanted] = origin
	}
	whole := origins[""]
	whole.Secrets = o.secretValues()
	origins[""] = whole
	return origins
}

// secretValues returns the run's secrets that occur in the object's secret fields.
func (o *Object) secretValues() (values []string) {
	o.fold().root.walk("", func(_ string, f *field) {
		scalar := show.Scalar(f.scalar)
		if scalar == "" || !o.isTainted(f) {
			return
		}
		within := slices.DeleteFunc(o.run.secretCandidates(), func(value string) bool { return value == "" || !strings.Contains(scalar, value) })
		if len(within) == 0 { // the value was derived from a secret
			within = []string{scalar}
		}
		values = append(values, within...)
	})
	return slices.Compact(slices.Sorted(slices.Values(values)))
}

func (r *Run) secretCandidates() []string {
	values := slices.Concat(r.decrypted, r.secretTexts())
	for _, variable := range r.variables.Values {
		if variable.Secret {
			values = append(values, variable.Value)
		}
	}
	return values
}

// origin locates the field at pointer. w is the write of its subfield inside, which decides who the author is.
func (o *Object) origin(pointer string, w write, inside string) stages.Origin {
	step := &o.run.steps[w.step]
	if step.Kind == stages.StepInheritance {
		for declared, origin := range o.run.Spec.Origins {
			if jsondoc.FieldName(declared) == step.Field {
				return origin
			}
		}
		return stages.Origin{}
	}
	if depth := len(jsondoc.SplitPointer(pointer)); len(jsondoc.SplitPointer(w.pointer)) > depth {
		w.pointer = w.pointer[:len(w.pointer)-len(inside)]
	}
	found := o.locate(pointer, w)
	text, _ := yamlpos.Child(found.node, "patch")
	if pointer == resourcesTemplate {
		text = found.node
	}
	return stages.Origin{
		At:       cmp.Or(found.position(found.line), step.At),
		Text:     found.position(yamlpos.BlockLine(text)),
		Injected: step.Patch != nil,
	}
}

// RelativeTo restates a position for a run whose source is named source.
func (r *Run) RelativeTo(source string, at stages.Position) stages.Position {
	if at.File == "" {
		return stages.Position{}
	}
	at = r.Absolute(at)
	if at.Source == source {
		at.Source = ""
	}
	return at
}

// releasePointers lists the fields of a HelmRelease whose origins a run can use.
func releasePointers(root *field) []string {
	pointers := []string{"", "/spec/chart", "/spec/chartRef", "/spec/dependsOn", "/spec/commonMetadata"}
	entries := func(list string) (each []string) {
		for i := 0; root.at(list+"/"+strconv.Itoa(i)) != nil; i++ {
			each = append(each, list+"/"+strconv.Itoa(i))
		}
		return each
	}
	for _, renderer := range entries("/spec/postRenderers") {
		pointers = slices.Concat(pointers, entries(renderer+"/kustomize/patches"), entries(renderer+"/kustomize/images"))
	}
	if values := root.at("/spec/values"); values != nil {
		values.walk("/spec/values", func(pointer string, f *field) {
			if f.isLeaf() || f == values {
				pointers = append(pointers, pointer)
			}
		})
	}
	return append(pointers, entries("/spec/valuesFrom")...)
}

// TextOrigin returns where the text at pointer was written, such as a key of a
// ConfigMap, for a run whose source is named source.
func (o *Object) TextOrigin(source, pointer, content string) stages.Origin {
	var start stages.Position
	if f := o.fold().root.at(pointer); f != nil {
		w := o.author(f)
		found := o.locate(pointer, w)
		start = found.position(yamlpos.BlockLine(found.node))
		if o.run.steps[w.step].Kind == stages.StepGenerator {
			start = o.run.fileWith(content)
		}
	}
	return stages.Origin{At: o.run.RelativeTo(source, o.Position(pointer)), Text: o.run.RelativeTo(source, start)}
}

// fileWith finds the file that a generator has read, if exactly one file in the tree has that content.
func (r *Run) fileWith(content string) (start stages.Position) {
	for _, file := range r.tree.Files {
		if file.Size != int64(len(content)) {
			continue
		}
		if own, _ := r.read(file.Path); string(own) != content {
			continue
		}
		if start.File != "" {
			return stages.Position{}
		}
		start = stages.At(file.Path, 1)
	}
	return start
}
