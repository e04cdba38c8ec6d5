package setup

import (
	"context"
	"errors"
	"time"

	"github.com/fluxcd/pkg/apis/meta"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/sluice-gitops/sluice/internal/controller"
)

const (
	pingInterval = 5 * time.Second
	// outageGrace lets NATS restart or elect a leader before any status says so.
	outageGrace   = 20 * time.Second
	outageMessage = "NATS does not answer, so nothing is applied and no drift is repaired"
)

// outageMonitor takes Ready from the Kustomizations and HelmReleases while NATS is down, since no reconcile gets that far.
// The change of the status starts a reconcile, which is tried until NATS is back, and then sets Ready again.
type outageMonitor struct{ env *controller.Env }

// Start implements [manager.Runnable].
func (m outageMonitor) Start(ctx context.Context) error {
	answered := time.Now()
	reported := false
	for ticks := time.Tick(pingInterval); ; {
		select {
		case <-ctx.Done():
			return nil
		case <-ticks:
		}
		err := m.ping(ctx)
		switch {
		case err == nil:
			if reported {
				log.FromContext(ctx).Info("NATS answers again")
			}
			answered = time.Now()
			reported = false
		case ctx.Err() == nil && time.Since(answered) > outageGrace:
			if !reported {
				log.FromContext(ctx).Error(err, outageMessage)
			}
			reported = true
			if err := m.markAll(ctx); err != nil {
				log.FromContext(ctx).Error(err, "cannot show the outage in a status")
			}
		}
	}
}

func (m outageMonitor) ping(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, pingInterval)
	defer cancel()
	return m.env.Engine.Bus.Ping(ctx)
}

func (m outageMonitor) markAll(ctx context.Context) error {
	var errs []error
	for _, kind := range m.env.Options.Scope.ApplierKinds() {
		objects, err := m.env.ListCached(ctx, controller.NewApplierList(kind))
		errs = append(errs, err)
		for _, cached := range objects {
			if m.env.Options.Scope.Selects(cached) && hidesOutage(controller.ApplierOf(cached)) {
				errs = append(errs, m.mark(ctx, kind, client.ObjectKeyFromObject(cached)))
			}
		}
	}
	return errors.Join(errs...)
}

// hidesOutage reports whether a status claims that all is well, or soon will be. A failure stays as it is.
func hidesOutage(self controller.Applier) bool {
	ready := controller.Ready(self.Object)
	return !self.Suspended && ready.Status != metav1.ConditionFalse && ready.Reason != controller.StoreUnavailableReason
}

func (m outageMonitor) mark(ctx context.Context, kind string, name client.ObjectKey) error {
	object := controller.NewApplier(kind)
	if err := m.env.Live.Get(ctx, name, object); err != nil || !hidesOutage(controller.ApplierOf(object)) {
		return client.IgnoreNotFound(err)
	}
	controller.ConditionsOf(object).Set(meta.ReadyCondition, metav1.ConditionUnknown, controller.StoreUnavailableReason, outageMessage)
	if err := m.env.Client.Status().Update(ctx, object); err != nil {
		return client.IgnoreNotFound(err)
	}
	m.env.Options.Events.Event(object, corev1.EventTypeWarning, controller.StoreUnavailableReason, outageMessage)
	return nil
}
