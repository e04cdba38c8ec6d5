package provenance

import (
	"regexp"
	"strings"

	"github.com/sluice-gitops/sluice/internal/provenance/internal/show"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
)

const resourcesTemplate = "/spec/resourcesTemplate"

var (
	documentSeparator = regexp.MustCompile(`(?m)^\s*---`)
	// dataInTemplate matches a Secret's data field, with the lines that are indented or are actions.
	dataInTemplate = regexp.MustCompile(`(?i)\b(?:string)?data"?:.*(?:\n(?:[ \t]|<<).*)*`)
	action         = regexp.MustCompile(`(?s)<<.*?>>`)
	identifier     = regexp.MustCompile(`[\w-]+`)
)

// secretTemplates is where a ResourceSet has had the templates of Secrets' data, at any step.
type secretTemplates struct {
	// pointers has the entries of spec.resources that are Secrets, and spec.resourcesTemplate if it has such data.
	pointers map[string]bool
	// inputs has each word in the actions of that data, which covers the names of the inputs that go there.
	inputs map[string]bool
}

// makesSecretData reports whether a field of a ResourceSet is the template of a Secret's data, or an input of one.
func (o *Object) makesSecretData(pointer string) bool {
	if o.secretTemplates == nil {
		o.secretTemplates = &secretTemplates{pointers: map[string]bool{}, inputs: map[string]bool{}}
		o.replay(len(o.run.steps), func(_ event, root *field) { o.secretTemplates.add(root) })
	}
	switch keys := jsondoc.SplitPointer(pointer); {
	case len(keys) < 4 || keys[0] != "spec":
		return pointer == resourcesTemplate && o.secretTemplates.pointers[pointer]
	case keys[1] == "resources":
		return o.secretTemplates.pointers["/spec/resources/"+keys[2]] && isSecretField("/"+keys[3])
	default:
		return keys[1] == "inputs" && o.secretTemplates.inputs[keys[3]]
	}
}

func (s *secretTemplates) add(root *field) {
	if resources := root.at("/spec/resources"); resources != nil {
		for index, resource := range resources.children() {
			if kind := resource.child("kind"); kind == nil || kind.scalar != "Secret" {
				continue
			}
			s.pointers["/spec/resources/"+index] = true
			resource.walk("", func(pointer string, f *field) {
				if isSecretField(pointer) {
					s.addInputs(show.Scalar(f.scalar))
				}
			})
		}
	}
	if template := root.at(resourcesTemplate); template != nil {
		for _, document := range documentSeparator.Split(show.Scalar(template.scalar), -1) {
			if data := dataInTemplate.FindAllString(document, -1); len(data) > 0 && mentionsSecretKind.MatchString(document) {
				s.pointers[resourcesTemplate] = true
				s.addInputs(strings.Join(data, "\n"))
			}
		}
	}
}

func (s *secretTemplates) addInputs(text string) {
	for _, word := range identifier.FindAllString(strings.Join(action.FindAllString(text, -1), " "), -1) {
		s.inputs[word] = true
	}
}

// locateInResourceSet finds a field in the template that a step of a ResourceSet ran.
func (o *Object) locateInResourceSet(step *stages.Step, pointer string) location {
	if step.Entry != resourcesTemplate {
		return location{start: o.run.Spec.Origins[step.Entry+pointer].At, line: 1}
	}
	// The text is no YAML until it has run. So look for the first document of the object's kind, and then for each key in turn.
	kind := "kind: " + o.FirstIdentity().ID.Kind
	lines := strings.Split(o.run.Spec.ResourceSet.Template, "\n")
	start := 0
	for i := 0; i < len(lines) && strings.TrimSpace(lines[i]) != kind; i++ {
		if documentSeparator.MatchString(lines[i]) {
			start = i + 1
		}
		if i == len(lines)-1 {
			return location{}
		}
	}
	for _, key := range jsondoc.SplitPointer(pointer) {
		for i := start; i < len(lines) && !documentSeparator.MatchString(lines[i]); i++ {
			if strings.HasPrefix(strings.TrimLeft(lines[i], " -"), key+":") {
				start = i
				break
			}
		}
	}
	return location{start: o.run.Spec.Origins[resourcesTemplate].Text, line: start + 1}
}
