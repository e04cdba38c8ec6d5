package findings

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/types"

	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/internal/spelling"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
	"github.com/sluice-gitops/sluice/stages/kit/yamlpos"
)

const (
	imageUnmatched stages.Code = "image-unmatched"
	imageGarbled   stages.Code = "image-garbled"
)

// imageName matches an image without its tag and digest.
var imageName = regexp.MustCompile(`^(?:[^/@]*/)*[^:@]*`)

// judgeImage takes an entry of images that had no effect, and returns a finding unless the images are as it wants them.
func judgeImage(run *provenance.Run, index int) (finding Finding, isUnmatched bool) {
	step := run.Step(index)
	entry, found := entryOf[types.Image](run, step)
	pattern, err := regexp.Compile("^" + entry.Name + "(:[^@]*)?(@.*)?$")
	if !found || err != nil {
		return finding, false
	}
	finding = Finding{Code: imageUnmatched, Title: "an entry of images matches nothing"}
	if entry.Name == "" {
		finding.Detail = step.Field + " has no name"
		finding.Fix = "name the image, or remove the entry"
		return finding, true
	}
	finding.Detail = fmt.Sprintf("no container has the image %s when %s runs", entry.Name, step.Field)
	var why string
	for _, o := range objectsSeenBy(run, index) {
		for _, image := range textsIn(o.DocumentBefore(index), func(key, _ string) bool { return key == "image" }) {
			switch {
			case pattern.MatchString(image.text) && isAsWanted(image.text, entry):
				return finding, false
			case why != "" || o.IsSecret(image.pointer):
			case pattern.MatchString(image.text):
				why = fmt.Sprintf("%s has it in %s, where kustomize does not look", o.Name(), jsondoc.FieldName(image.pointer))
				finding.Fix = "set that field with a patch"
			default:
				why, finding.Fix = explainOtherImage(o, image, entry.Name)
			}
		}
	}
	if why != "" {
		finding.Detail += ": " + why
		finding.Severity = stages.Warning
	}
	finding.Fix = cmp.Or(finding.Fix, "correct the name, or remove the entry")
	return finding, true
}

func isAsWanted(image string, entry types.Image) bool {
	return strings.HasPrefix(image, entry.NewName) && strings.Contains(image, entry.NewTag) && strings.HasSuffix(image, entry.Digest)
}

// explainOtherImage returns nothing unless the image may be the one that was meant.
func explainOtherImage(o *provenance.Object, image placedText, wanted string) (why, fix string) {
	name := imageName.FindString(image.text)
	fix = "set name to " + name
	for index, effect := range o.Effects() {
		for _, change := range effect.Changes {
			before, _ := change.From.(string)
			if change.Field == image.pointer && change.To == image.text && imageName.FindString(before) == wanted {
				return fmt.Sprintf("%s has renamed it to %s", provenance.DescribeStep(o.Run().Step(index)), o.Redact(name)), o.Redact(fix)
			}
		}
	}
	if path.Base(name) == path.Base(imageName.FindString(wanted)) || spelling.Near(name, wanted) {
		return fmt.Sprintf("%s has the image %s", o.Name(), o.Redact(image.text)), o.Redact(fix)
	}
	return "", ""
}

var twoTags = regexp.MustCompile(`^[^@]*:[^/:@]*:[^/:@]*(@|$)`)

// findGarbledImage reports an entry of images that writes another image than its author meant.
func (a *analysis) findGarbledImage(o *provenance.Object, index int, effect stages.Effect) {
	step := o.Run().Step(index)
	if step.Kind != stages.StepImages {
		return
	}
	tag, _ := yamlpos.Child(entryNode(o.Run(), step), "newTag")
	isNumber := tag != nil && slices.Contains([]string{"!!float", "!!int"}, tag.ShortTag())
	for _, change := range effect.Changes {
		finding := Finding{Code: imageGarbled, Severity: stages.Warning, Position: step.At, Title: "an entry of images garbles an image"}
		switch image, _ := change.To.(string); {
		case twoTags.MatchString(image) && !hasVariable(image):
			finding.Detail = step.Field + " gives the image two tags"
			finding.Fix = "put only the name in newName, and only the tag in newTag"
		case isNumber && !strings.Contains(image, ":"+tag.Value):
			finding.Detail = fmt.Sprintf("newTag of %s is a number, so %s comes out in another form", step.Field, tag.Value)
			finding.Fix = "put it in quotes"
		default:
			continue
		}
		a.add(o.Run(), finding)
	}
}
