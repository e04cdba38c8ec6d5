package notify

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	eventv1 "github.com/fluxcd/pkg/apis/event/v1beta1"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
)

func TestARateLimitLosesNoNews(t *testing.T) {
	statuses := make(chan int, 16)
	received := make(chan string, 16)
	receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var event eventv1.Event
		_ = json.NewDecoder(r.Body).Decode(&event)
		received <- event.InvolvedObject.Name + " " + event.Message
		w.Header().Set("Retry-After", "0")
		w.WriteHeader(<-statuses)
	}))
	defer receiver.Close()
	alerts := newPoster(receiver.URL)
	post := func(name, message string, status int) {
		statuses <- status
		alerts.handle(t.Context(), &corev1.Event{InvolvedObject: corev1.ObjectReference{Name: name}, Message: message})
	}
	isDeferred := func(name string) bool {
		alerts.mutex.Lock()
		defer alerts.mutex.Unlock()
		return alerts.deferred[subject{name: name}] != nil
	}
	post("repeats", "failed", http.StatusAccepted)
	post("repeats", "failed", http.StatusTooManyRequests)
	require.False(t, isDeferred("repeats"), "the receiver's last word is still true")

	post("outdated", "failed", http.StatusTooManyRequests)
	post("outdated", "recovered", http.StatusAccepted)
	require.False(t, isDeferred("outdated"))

	post("flaps", "recovered", http.StatusAccepted)
	post("flaps", "failed", http.StatusTooManyRequests)
	statuses <- http.StatusAccepted
	for _, want := range []string{"repeats failed", "repeats failed", "outdated failed", "outdated recovered", "flaps recovered", "flaps failed", "flaps failed"} {
		require.Equal(t, want, <-received)
	}
	require.False(t, isDeferred("flaps"))
}

func TestLimitWait(t *testing.T) {
	now := time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)
	for header, want := range map[string]time.Duration{
		"":                              time.Minute,
		"30":                            30 * time.Second,
		"0":                             time.Second,
		"60000":                         15 * time.Minute,
		"Fri, 02 Jan 2026 03:06:05 UTC": 2*time.Minute + time.Second,
		"Fri, 02 Jan 2026 03:00:00 GMT": time.Second,
	} {
		require.Equal(t, want, limitWait(header, now), header)
	}
}
