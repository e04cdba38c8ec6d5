package findings

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/internal/provenance/internal/show"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

const (
	containerAdded  stages.Code = "container-added"
	selectorChanged stages.Code = "selector-changed"
)

func isInComponent(step *stages.Step) bool {
	return slices.ContainsFunc(step.Within, func(inclusion stages.Inclusion) bool { return inclusion.Component })
}

// findAddedContainers reports a container with no image that a patch has added, since it had the wrong name for an existing one.
func (a *analysis) findAddedContainers(o *provenance.Object) {
	pod := kubeobj.PodSpecOf(o.Final)
	if pod == "" {
		return
	}
	containers := slices.Concat(entriesAt(o, pod+"/containers"), entriesAt(o, pod+"/initContainers"))
	var names []string
	for _, container := range containers {
		if textAt(o, container+"/image") != "" {
			names = append(names, textAt(o, container+"/name"))
		}
	}
	for _, container := range containers {
		if textAt(o, container+"/image") != "" || len(names) == 0 || o.Run().Step(o.SetBy(container)).Patch == nil {
			continue
		}
		a.add(o.Run(), Finding{
			Code: containerAdded, Severity: stages.Warning, Position: o.Position(container), Title: "a patch adds a container with no image",
			Detail: fmt.Sprintf("%s has no container %s, so the patch adds one; it has %s", o.Name(), textAt(o, container+"/name"), show.List(names)),
			Fix:    "name the container that the patch is meant for",
		})
	}
}

// findChangedSelector reports labels that give a Service its only selector, and a version in a workload's selector, which cannot change.
func (a *analysis) findChangedSelector(o *provenance.Object, index int, effect stages.Effect) {
	step := o.Run().Step(index)
	if step.Kind != stages.StepLabels || o.Final == nil {
		return
	}
	for _, change := range effect.Changes {
		finding := Finding{Code: selectorChanged, Severity: stages.Note, Position: step.At, Title: "labels reach a selector", Fix: "use labels, without includeSelectors"}
		isVersion := strings.HasPrefix(change.Field, "/spec/selector/matchLabels/") && strings.HasSuffix(change.Field, "version")
		switch {
		case change.Op != jsondoc.Add:
			continue
		case strings.HasPrefix(change.Field, "/spec/selector") && o.Final.GetKind() == "Service":
			if _, existed := jsondoc.ValueAt(o.DocumentBefore(index), "/spec/selector"); existed || !a.mayLookAt(o.Run(), selectorChanged) {
				return
			}
			finding.Detail = fmt.Sprintf("%s adds spec.selector to %s, which had none, so it now leads to all Pods with these labels", step.Field, o.Name())
			if hasOwnEndpoints(o) {
				finding.Severity = stages.Warning
			}
		case isVersion && kubeobj.PodSpecOf(o.Final) != "":
			finding.Detail = fmt.Sprintf("%s puts a version in the selector of %s, and the API server will refuse to change it", step.Field, o.Name())
		default:
			continue
		}
		a.add(o.Run(), finding)
	}
}

func hasOwnEndpoints(service *provenance.Object) bool {
	name := service.Final.GetName()
	return slices.ContainsFunc(service.Run().Rendered(), func(o *provenance.Object) bool {
		isEndpoints := o.Final.GetKind() == "Endpoints" && o.Final.GetName() == name
		return isEndpoints || o.Identity().Labels["kubernetes.io/service-name"] == name
	})
}
