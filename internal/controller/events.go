package controller

import (
	"strings"

	eventv1 "github.com/fluxcd/pkg/apis/event/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/record"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/internal/controller/notify"
)

// EventRecorder emits Events about one object, in the form that notification-controller reads.
type EventRecorder struct {
	recorder record.EventRecorder
	object   client.Object
	group    string
	// metadata becomes annotations under group.
	metadata map[string]string
}

// EventsFor returns the recorder for an object of an API group.
func (e *Env) EventsFor(object client.Object, group string) EventRecorder {
	return EventRecorder{recorder: e.Options.Events, object: object, group: group}
}

// WithMetadata returns a recorder whose Events carry the metadata, such as a revision.
func (r EventRecorder) WithMetadata(metadata map[string]string) EventRecorder {
	r.metadata = metadata
	return r
}

// Normal emits an Event of the type Normal.
func (r EventRecorder) Normal(reason, message string) {
	r.emit(corev1.EventTypeNormal, map[string]string{}, reason, message)
}

// Warning emits an Event of the type Warning.
func (r EventRecorder) Warning(reason, message string) {
	r.emit(corev1.EventTypeWarning, map[string]string{}, reason, message)
}

// Advisory emits a Warning about something that has not failed. Its alert is no error, which would turn a commit red.
func (r EventRecorder) Advisory(reason, message string) {
	r.emit(corev1.EventTypeWarning, map[string]string{notify.SeverityAnnotation: eventv1.EventSeverityInfo}, reason, message)
}

func (r EventRecorder) emit(eventType string, annotations map[string]string, reason, message string) {
	for key, value := range r.object.GetAnnotations() {
		if strings.HasPrefix(key, eventv1.Group+"/") {
			annotations[key] = value
		}
	}
	for key, value := range r.metadata {
		if value != "" {
			annotations[r.group+"/"+key] = value
		}
	}
	r.recorder.AnnotatedEventf(r.object, annotations, eventType, reason, "%s", message)
}

// NewFailure returns the Ready condition, and whether it is False with another reason or message than before.
func NewFailure(before, after Object) (ready metav1.Condition, isNew bool) {
	was := Ready(before)
	ready = Ready(after)
	changed := was.Reason != ready.Reason || was.Message != ready.Message
	return ready, ready.Status == metav1.ConditionFalse && changed
}
