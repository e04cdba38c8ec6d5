package setup

import (
	"context"
	"errors"
	"reflect"
	"time"

	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	fleetv1 "github.com/sluice-gitops/sluice/api/fleet"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/source"
	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
)

const (
	pingInterval = 5 * time.Second
	// outageGrace lets NATS restart or elect a leader before any status says so.
	outageGrace   = 20 * time.Second
	outageMessage = "NATS does not answer, so nothing is fetched or applied, and no drift is repaired"
)

// outageMonitor takes Ready from the objects of all kinds while NATS is down, since no reconcile gets that far.
// The change of the status starts a reconcile, which is tried until NATS is back, and then sets Ready again.
type outageMonitor struct {
	env *controller.Env
	// lists has an empty list of each kind.
	lists []client.ObjectList
}

func addOutageMonitor(mgr manager.Manager, env *controller.Env) error {
	monitor := outageMonitor{env: env, lists: []client.ObjectList{&fleetv1.FleetList{}}}
	for _, kind := range env.Options.Scope.ApplierKinds() {
		monitor.lists = append(monitor.lists, controller.NewApplierList(kind))
	}
	for _, kind := range source.FetchedKinds(mgr, env.Options.Scope) {
		empty, err := mgr.GetScheme().New(sourcev1.GroupVersion.WithKind(kind.Name + "List"))
		if err != nil {
			return err
		}
		list, _ := empty.(client.ObjectList)
		monitor.lists = append(monitor.lists, list)
	}
	return mgr.Add(monitor)
}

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
	for _, empty := range m.lists {
		list, _ := empty.DeepCopyObject().(client.ObjectList)
		objects, err := m.env.ListCached(ctx, list)
		errs = append(errs, err)
		for _, object := range objects {
			if cached, _ := object.(controller.Object); hidesOutage(m.env.Options.Scope, cached) {
				errs = append(errs, m.mark(ctx, cached))
			}
		}
	}
	return errors.Join(errs...)
}

// hidesOutage reports whether a status claims that all is well, or soon will be. A failure stays as it is.
func hidesOutage(scope controller.Scope, object controller.Object) bool {
	ready := controller.Ready(object)
	return needsNATS(scope, object) && ready.Status != metav1.ConditionFalse && ready.Reason != controller.StoreUnavailableReason
}

// needsNATS reports whether this process has runs to start for an object.
func needsNATS(scope controller.Scope, object controller.Object) bool {
	switch typed := object.(type) {
	case *fleetv1.Fleet:
		return scope.Selects(object) && !controller.IsDeleted(object)
	case sourcespec.Object:
		return source.IsPolled(scope, sourcespec.ViewOf(typed))
	}
	return scope.Selects(object) && !controller.ApplierOf(object).Suspended
}

func (m outageMonitor) mark(ctx context.Context, cached controller.Object) error {
	object, _ := reflect.New(reflect.TypeOf(cached).Elem()).Interface().(controller.Object)
	if err := m.env.Live.Get(ctx, client.ObjectKeyFromObject(cached), object); err != nil || !hidesOutage(m.env.Options.Scope, object) {
		return client.IgnoreNotFound(err)
	}
	controller.ConditionsOf(object).Set(meta.ReadyCondition, metav1.ConditionUnknown, controller.StoreUnavailableReason, outageMessage)
	if err := m.env.Client.Status().Update(ctx, object); err != nil {
		return client.IgnoreNotFound(err)
	}
	m.env.Options.Events.Event(object, corev1.EventTypeWarning, controller.StoreUnavailableReason, outageMessage)
	return nil
}
