package notify

import (
	"context"
	"errors"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/lru"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

// rememberedObjects is the size of [poster.delivered].
const rememberedObjects = 8192

// poster posts Events in order.
//
// notification-controller answers 429 to a message that it has had in the last five minutes. That is right for a
// repeat. But if an object fails, recovers and fails again, its last alert would say that all is well. So such an
// Event is posted again when the limit ends, unless the object has a newer one by then.
type poster struct {
	address string

	mutex sync.Mutex
	// delivered has the last alert that was accepted for each subject.
	delivered *lru.Cache
	// deferred has the Events that wait for the end of a rate limit.
	deferred map[subject]*corev1.Event
}

// subject is the object that an Event is about.
type subject struct{ kind, namespace, name string }

func subjectOf(event *corev1.Event) subject {
	about := event.InvolvedObject
	return subject{about.Kind, about.Namespace, about.Name}
}

func newPoster(address string) *poster {
	return &poster{address: address, delivered: lru.New(rememberedObjects), deferred: map[subject]*corev1.Event{}}
}

func (p *poster) handle(ctx context.Context, event *corev1.Event) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.send(ctx, event)
}

func (p *poster) sendDeferred(ctx context.Context, event *corev1.Event) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if p.deferred[subjectOf(event)] == event {
		p.send(ctx, event)
	}
}

func (p *poster) send(ctx context.Context, event *corev1.Event) {
	about := subjectOf(event)
	delete(p.deferred, about)
	err := deliver(ctx, p.address, event)
	limit, isLimited := errors.AsType[*rateLimitError](err)
	last, _ := p.delivered.Get(about)
	switch {
	case err == nil:
		p.delivered.Add(about, event.Message)
	case ctx.Err() != nil:
	case !isLimited:
		log.FromContext(ctx).Error(err, "cannot post an event", "namespace", event.Namespace, "event", event.Name)
	case last != event.Message:
		p.deferred[about] = event
		time.AfterFunc(limit.wait, func() { p.sendDeferred(ctx, event) })
	}
}
