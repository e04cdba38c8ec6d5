package notify

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"time"

	eventv1 "github.com/fluxcd/pkg/apis/event/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
)

const (
	postTimeout = 10 * time.Second
	// The wait after a 429 is Retry-After within these bounds, or defaultLimitWait.
	minLimitWait     = time.Second
	maxLimitWait     = 15 * time.Minute
	defaultLimitWait = time.Minute
)

var errRefused = errors.New("refused")

// rateLimitError is the answer 429.
type rateLimitError struct{ wait time.Duration }

func (*rateLimitError) Error() string { return http.StatusText(http.StatusTooManyRequests) }

func (*rateLimitError) Unwrap() error { return errRefused }

// deliver posts an Event, and tries again while the receiver is unavailable.
func deliver(ctx context.Context, address string, event *corev1.Event) error {
	severity := eventv1.EventSeverityInfo
	if event.Type == corev1.EventTypeWarning {
		severity = cmp.Or(event.Annotations[SeverityAnnotation], eventv1.EventSeverityError)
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
	case code == http.StatusTooManyRequests:
		return &rateLimitError{wait: limitWait(response.Header.Get("Retry-After"), time.Now())}
	case code >= http.StatusBadRequest:
		return fmt.Errorf("%w: %s", errRefused, response.Status)
	}
	return nil
}

// limitWait reads a Retry-After header. notification-controller gives a date, in UTC and not in HTTP's GMT.
func limitWait(header string, now time.Time) time.Duration {
	asked := defaultLimitWait
	if seconds, err := strconv.ParseUint(header, 10, 16); err == nil {
		asked = time.Duration(seconds) * time.Second
	} else if end, err := time.Parse(time.RFC1123, header); err == nil {
		asked = end.Sub(now) + time.Second // the date is rounded down
	}
	return min(max(asked, minLimitWait), maxLimitWait)
}
