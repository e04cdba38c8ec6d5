package source

import (
	eventv1 "github.com/fluxcd/pkg/apis/event/v1beta1"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
)

const (
	newArtifactReason = "NewArtifact"
	// failingSources is the size of [fetcher.reported].
	failingSources = 4096
)

// emitEvents emits the Events for what the status has gained since before.
func (c *fetcher) emitEvents(view sourcespec.View, before sourcespec.Object, known fetchRecord) {
	events := c.env.EventsFor(view.Object, sourcev1.GroupVersion.Group)
	if failure, isNew := controller.NewFailure(before, view.Object); isNew {
		c.reported.Add(view.GetUID(), known.run.ID())
		events.Warning(failure.Reason, failure.Message)
	}
	was := sourcespec.VersionOf(before.GetArtifact())
	is := sourcespec.VersionOf(view.GetArtifact())
	// Flux packs the same files to another digest, so the first digest after a move from Flux is no news.
	newFiles := is != was && known.earlier.Kept.Exists()
	isNew := is.Revision != was.Revision || newFiles
	recovered := known.earlier.Failed && controller.IsReady(view.Object) && !controller.IsReady(before)
	if !isNew && !recovered {
		return
	}
	reason, _ := view.Describe(known.artifact)
	if isNew && view.Input.Chart == nil {
		reason = newArtifactReason
	}
	events.WithMetadata(map[string]string{eventv1.MetaRevisionKey: is.Revision, eventv1.MetaDigestKey: is.Digest}).
		Normal(reason, view.EventMessage(known.artifact, known.details))
}

// repeatFailure emits an Event for a fetch that has failed as the one before it did, and so has changed no status.
// notification-controller keeps no Event: it reminds, and makes up for a lost alert, only if the failure is posted again.
func (c *fetcher) repeatFailure(view sourcespec.View, known fetchRecord) {
	ready := controller.Ready(view.Object)
	reported, _ := c.reported.Get(view.GetUID())
	if view.Suspended || !known.run.Failed() || ready.Status != metav1.ConditionFalse || reported == known.run.ID() {
		return
	}
	c.reported.Add(view.GetUID(), known.run.ID())
	c.env.EventsFor(view.Object, sourcev1.GroupVersion.Group).Warning(ready.Reason, ready.Message)
}
