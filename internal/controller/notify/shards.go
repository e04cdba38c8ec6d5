package notify

import (
	"hash/crc32"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/record"
)

// shardCount is the number of queues. Each holds 1,000 Events and writes one at a time, which a commit to a thousand objects outruns.
const shardCount = 4

// shards spreads objects over several recorders. The Events of one object stay in order.
type shards [shardCount]record.EventRecorder

func (s shards) of(object runtime.Object) record.EventRecorder {
	named, isNamed := object.(metav1.Object)
	if !isNamed {
		return s[0]
	}
	return s[crc32.ChecksumIEEE([]byte(named.GetNamespace()+"/"+named.GetName()))%shardCount]
}

func (s shards) Event(object runtime.Object, eventType, reason, message string) {
	s.of(object).Event(object, eventType, reason, message)
}

func (s shards) Eventf(object runtime.Object, eventType, reason, format string, args ...any) {
	s.of(object).Eventf(object, eventType, reason, format, args...)
}

func (s shards) AnnotatedEventf(object runtime.Object, annotations map[string]string, eventType, reason, format string, args ...any) {
	s.of(object).AnnotatedEventf(object, annotations, eventType, reason, format, args...)
}
