package release

import (
	"context"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
)

// listing is the client of a [store]'s driver. A Helm action lists the release's records up to four times before its
// first write. Those lists are answered from the one that chose the action. If another client has added a
// revision since, the API server refuses the action's own, which has the same name.
type listing struct {
	typedcorev1.SecretInterface
	// writes counts those of the connection. Any of them ends the use of last.
	writes *atomic.Int64

	last *listed
}

// listed is the answer to one list.
type listed struct {
	selector labels.Set
	secrets  []corev1.Secret
	writes   int64
}

// forget makes the next list ask the API server.
func (l *listing) forget() { l.last = nil }

// List expects what Helm's driver sends: a selector, and no other option.
func (l *listing) List(ctx context.Context, options metav1.ListOptions) (*corev1.SecretList, error) {
	selector, err := labels.ConvertSelectorToLabelsMap(options.LabelSelector)
	if err != nil {
		return l.SecretInterface.List(ctx, options)
	}
	writes := l.writes.Load()
	isCovered := l.last != nil && l.last.writes == writes && l.last.selector.AsSelector().Matches(selector)
	if !isCovered {
		list, err := l.SecretInterface.List(ctx, options)
		if err != nil {
			return nil, err
		}
		l.last = &listed{selector: selector, secrets: list.Items, writes: writes}
	}
	return l.last.matching(selector.AsSelector()), nil
}

// matching returns copies, since Helm edits the labels that it is given.
func (l *listed) matching(selector labels.Selector) *corev1.SecretList {
	found := &corev1.SecretList{}
	for i := range l.secrets {
		if secret := &l.secrets[i]; selector.Matches(labels.Set(secret.Labels)) {
			found.Items = append(found.Items, corev1.Secret{ObjectMeta: *secret.ObjectMeta.DeepCopy(), Data: secret.Data})
		}
	}
	return found
}
