package unready

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const maxEvents = 100

// lastWarning returns the newest Event that says why an object cannot start, such as a volume whose Secret is missing.
func lastWarning(ctx context.Context, cluster client.Reader, object client.Object) string {
	var events corev1.EventList
	about := client.MatchingFields{"involvedObject.uid": string(object.GetUID()), "type": corev1.EventTypeWarning}
	if cluster.List(ctx, &events, client.InNamespace(object.GetNamespace()), about, client.Limit(maxEvents)) != nil {
		return ""
	}
	slices.SortFunc(events.Items, func(a, b corev1.Event) int { return b.LastTimestamp.Compare(a.LastTimestamp.Time) })
	for _, event := range events.Items {
		switch event.Reason {
		case "FailedCreate", "FailedScheduling", "FailedMount", "FailedAttachVolume", "FailedCreatePodSandBox", "FailedBinding", "ProvisioningFailed", "SyncLoadBalancerFailed":
			return withMessage(event.Reason, event.Message)
		case "Unhealthy":
			probe, _, _ := strings.Cut(event.Message, ":") // the rest is the probe's output
			return probe
		}
	}
	return ""
}
