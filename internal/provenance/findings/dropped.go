package findings

import (
	"fmt"
	"maps"
	"slices"

	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/internal/provenance/internal/show"
	"github.com/sluice-gitops/sluice/internal/spelling"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
)

const metadataDropped stages.Code = "metadata-dropped"

// findDroppedDocument reports a document that Flux drops when it decodes the build.
func (a *analysis) findDroppedDocument(o *provenance.Object, step int, effect stages.Effect) {
	if effect.Deleted && o.Run().Step(step).Kind == stages.StepDecoding {
		a.reportMissingAPIVersion(o)
	}
}

// findKeptDocument reports a document that the render of a plain folder keeps, and Flux would drop.
func (a *analysis) findKeptDocument(o *provenance.Object) {
	if o.Final.GetAPIVersion() == "" && !o.Run().IsRelease() {
		a.reportMissingAPIVersion(o)
	}
}

func (a *analysis) reportMissingAPIVersion(o *provenance.Object) {
	if o.Has("/apiVersion") {
		return
	}
	finding := Finding{
		Code: stages.DocumentDropped, Severity: stages.Warning, Position: o.Position(""), Title: "a document is dropped",
		Detail: o.Name() + " has no apiVersion", Fix: "add apiVersion",
	}
	for _, key := range slices.Sorted(maps.Keys(o.Document())) {
		if spelling.Near(key, "apiVersion") {
			finding.Position = o.Position(jsondoc.JoinPointer("", key))
			finding.Fix = "spell the key apiVersion"
			finding.Detail += ", only " + key
		}
	}
	finding.Detail += `; "flux build" leaves it out without a word, and in the cluster it fails the whole Kustomization`
	a.add(o.Run(), finding)
}

// findDroppedMetadata reports the labels or annotations that Flux discards because one value is not a string.
func (a *analysis) findDroppedMetadata(o *provenance.Object, step int, effect stages.Effect) {
	if kind := o.Run().Step(step).Kind; kind != stages.StepOwnerLabels && kind != stages.StepCommonMetadata {
		return
	}
	var lost, nonStrings []string
	for _, change := range effect.Changes {
		if change.Op != jsondoc.Remove {
			continue
		}
		lost = append(lost, jsondoc.FieldName(change.Field))
		if _, isText := change.From.(string); !isText {
			nonStrings = append(nonStrings, change.Field)
		}
	}
	if len(nonStrings) == 0 {
		return
	}
	at := o.PositionBefore(step, nonStrings[0])
	a.add(o.Run(), Finding{
		Code: metadataDropped, Severity: stages.Warning, Position: at, Title: "labels or annotations are dropped",
		Detail: fmt.Sprintf("%s of %s is not a string, so Flux discards the whole map: %s", jsondoc.FieldName(nonStrings[0]), o.Name(), show.List(lost)),
		Fix:    "put the value in quotes; if it comes from a variable, put the quotes in the variable",
	})
}
