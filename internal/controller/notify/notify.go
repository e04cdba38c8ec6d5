// Package notify records Kubernetes Events, and passes them on to Flux's
// notification-controller.
package notify

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"time"

	eventv1 "github.com/fluxcd/pkg/apis/event/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/record"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

const (
	component   = "sluice"
	postTimeout = 10 * time.Second
)

// NewRecorder returns a recorder that works until ctx ends, and also posts to
// address unless that is empty. It never blocks: the API server and the address
// each have a queue, which drops events when it is full.
func NewRecorder(ctx context.Context, events typedcorev1.EventInterface, scheme *runtime.Scheme, address string) record.EventRecorder {
	broadcaster := record.NewBroadcaster(record.WithContext(ctx))
	broadcaster.StartRecordingToSink(&typedcorev1.EventSinkImpl{Interface: events})
	if address != "" {
		broadcaster.StartEventWatcher(func(event *corev1.Event) {
			if err := deliver(ctx, address, event); err != nil && ctx.Err() == nil {
				log.FromContext(ctx).Error(err, "cannot post an event", "namespace", event.Namespace, "event", event.Name)
			}
		})
	}
	host, _ := os.Hostname()
	return broadcaster.NewRecorder(scheme, corev1.EventSource{Component: component, Host: host})
}

var errRefused = errors.New("refused")

func deliver(ctx context.Context, address string, event *corev1.Event) error {
	severity := eventv1.EventSeverityInfo
	if event.Type == corev1.EventTypeWarning {
		severity = eventv1.EventSeverityError
	}
	body, err := json.Marshal(eventv1.Event{
		InvolvedObject: event.InvolvedObject, Severity: severity, Timestamp: event.LastTimestamp,
		Reason: event.Reason, Message: event.Message, Metadata: event.Annotations,
		ReportingController: component, ReportingInstance: event.Source.Host,
	})
	if err != nil {
		return err
	}
	isTransient := func(err error) bool { return !errors.Is(err, errRefused) && ctx.Err() == nil }
	return retry.OnError(wait.Backoff{Steps: 4, Duration: 250 * time.Millisecond, Factor: 4}, isTransient, func() error { return post(ctx, address, body) })
}

func post(ctx context.Context, address string, body []byte) error {
	ctx, cancel := context.WithTimeout(ctx, postTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return failure.Err // the address may hold a token
	}
	if err != nil {
		return err
	}
	defer response.Body.Close()
	switch code := response.StatusCode; {
	case code >= http.StatusInternalServerError:
		return errors.New(response.Status)
	case code >= http.StatusBadRequest && code != http.StatusTooManyRequests: // which is its answer to a duplicate
		return fmt.Errorf("%w: %s", errRefused, response.Status)
	}
	return nil
}
