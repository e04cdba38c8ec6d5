package notify

import (
	"context"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
)

// slowEvents takes an Event only when the test reads it.
type slowEvents struct {
	typedcorev1.EventInterface
	written chan *corev1.Event
	done    <-chan struct{}
}

func (s slowEvents) CreateWithEventNamespace(event *corev1.Event) (*corev1.Event, error) {
	select {
	case s.written <- event:
	case <-s.done:
	}
	return event, nil
}

func TestTheEventsOfALargeCommitAreAllWrittenInOrder(t *testing.T) {
	const objects = 1500
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	events := slowEvents{written: make(chan *corev1.Event), done: ctx.Done()}
	recorder := NewRecorder(ctx, events, scheme.Scheme, "")
	for i := range objects {
		object := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "apps", Name: strconv.Itoa(i)}}
		recorder.Event(object, corev1.EventTypeNormal, "First", "")
		recorder.Event(object, corev1.EventTypeNormal, "Second", "")
	}
	reasons := map[string]string{}
	for range 2 * objects {
		select {
		case event := <-events.written:
			reasons[event.InvolvedObject.Name] += event.Reason
		case <-ctx.Done():
			t.Fatal("Events were dropped")
		}
	}
	for _, inOrder := range reasons {
		require.Equal(t, "FirstSecond", inOrder)
	}
}
