// Package notify records Kubernetes Events, and passes them on to Flux's
// notification-controller. Start at [NewRecorder].
package notify

import (
	"context"
	"os"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/record"
)

const (
	component = "sluice"
	// SeverityAnnotation, on an Event, gives the severity with which it is posted. By default, a Warning is an error.
	SeverityAnnotation = "sluice.gitops/severity"
)

// NewRecorder returns a recorder that works until ctx ends, and also posts to
// address unless that is empty. It never blocks: the API server and the address
// each have queues, which drop events when they are full.
func NewRecorder(ctx context.Context, events typedcorev1.EventInterface, scheme *runtime.Scheme, address string) record.EventRecorder {
	host, _ := os.Hostname()
	alerts := newPoster(address)
	var recorders shards
	for i := range recorders {
		broadcaster := record.NewBroadcaster(record.WithContext(ctx))
		broadcaster.StartRecordingToSink(&typedcorev1.EventSinkImpl{Interface: events})
		if address != "" {
			broadcaster.StartEventWatcher(func(event *corev1.Event) { alerts.handle(ctx, event) })
		}
		recorders[i] = broadcaster.NewRecorder(scheme, corev1.EventSource{Component: component, Host: host})
	}
	return recorders
}
