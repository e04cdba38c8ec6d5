// Package requests records who has asked for what through an object's annotations. Start at [Note].
package requests

import (
	"slices"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/api/fleet"
)

// asked is one request in an object's annotations.
type asked struct {
	annotation string
	action     string
	// value is the annotation's, or one entry of its list. Subject is what the record says of it.
	value, subject string
}

// askedOf returns the requests that an object's annotations make now. Noted are those in its status.
func askedOf(object client.Object, noted []api.Request) (all []asked) {
	annotations := object.GetAnnotations()
	add := func(annotation, action string, values ...string) {
		for _, value := range values {
			if value != "" {
				all = append(all, asked{annotation: annotation, action: action, value: value, subject: subjectOf(action, value)})
			}
		}
	}
	if _, isFleet := object.(*fleet.Fleet); isFleet {
		add(fleet.ApproveAnnotation, api.ApproveWaveAction, entriesOf(annotations[fleet.ApproveAnnotation])...)
		add(fleet.SkipAnnotation, api.SkipFailureAction, entriesOf(annotations[fleet.SkipAnnotation])...)
		add(fleet.RollbackAnnotation, api.RollbackAction, annotations[fleet.RollbackAnnotation])
		add(fleet.RemoveAnnotation, api.RemoveClustersAction, annotations[fleet.RemoveAnnotation])
		add(fleet.PausedAnnotation, api.PauseAction, annotations[fleet.PausedAnnotation])
		return all
	}
	add(api.ApproveAnnotation, api.ApproveDeletionsAction, annotations[api.ApproveAnnotation])
	add(api.RollbackAnnotation, api.RollbackAction, annotations[api.RollbackAnnotation])
	if release := api.ParseRequester(annotations[api.RequesterAnnotation(api.RollbackAnnotation)]).Value; endsRollback(object, release, noted) {
		add(api.RollbackAnnotation, api.ReleaseAction, release)
	}
	return all
}

// endsRollback reports whether a requester's value has ended the object's last rollback.
func endsRollback(object client.Object, value string, noted []api.Request) bool {
	if _, holds := object.GetAnnotations()[api.RollbackAnnotation]; holds {
		return false
	}
	return slices.ContainsFunc(noted, func(request api.Request) bool {
		isOfRollback := request.Action == api.RollbackAction || request.Action == api.ReleaseAction
		return isOfRollback && value == api.ReleaseOf(request.Subject)
	})
}

func entriesOf(list string) []string {
	return strings.FieldsFunc(list, func(r rune) bool { return r == ',' || r == ' ' })
}

func subjectOf(action, value string) string {
	switch {
	case action == api.ApproveDeletionsAction && strings.Contains(value, "/"):
		return api.NameDigest(value) // an object's name may hold a secret
	case action == api.ReleaseAction:
		return strings.TrimPrefix(value, api.ReleaseOf(""))
	case action == api.RollbackAction:
		run, _, _ := strings.Cut(value, " ")
		return run
	}
	return value
}

// requester returns who has made the request, if the object says so of this very request.
func (a asked) requester(object client.Object) api.Requester {
	by := api.ParseRequester(object.GetAnnotations()[api.RequesterAnnotation(a.annotation)])
	isOfValue := by.Value == a.value || slices.Contains(strings.Split(by.Value, ","), a.value)
	if by.Object != object.GetUID() || !isOfValue {
		return api.Requester{}
	}
	return by
}

// findIn returns the record of the request, unless someone else has made it again since.
func (a asked) findIn(noted []api.Request, object client.Object) (api.Request, bool) {
	by := a.requester(object)
	for _, request := range noted {
		sameUser := by.User == "" || request.User == clip(by.User)
		if request.Action == a.action && request.Subject == clip(a.subject) && sameUser {
			return request, true
		}
	}
	return api.Request{}, false
}

// IsNoted reports whether an object's status has every request that its annotations make.
func IsNoted(object client.Object, noted []api.Request) bool {
	return !slices.ContainsFunc(askedOf(object, noted), func(a asked) bool {
		_, found := a.findIn(noted, object)
		return !found
	})
}
