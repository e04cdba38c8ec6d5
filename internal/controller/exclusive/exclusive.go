// Package exclusive keeps the controllers paused while Flux, or a Sluice with another store,
// reconciles the same objects. It knows both by their Leases. Start at [Claim].
package exclusive

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/internal/controller"
)

const (
	leaseDuration = 15 * time.Second
	// checkInterval gets jitter, so that two processes which gave way to each other do not do so again.
	checkInterval  = 2 * time.Second
	releaseTimeout = 2 * time.Second
	// restartGrace is how long a process goes on waiting for another store's serve that has stopped. That one may
	// only be restarting, and a store that takes over knows nothing of its rollbacks and rollouts.
	restartGrace = 10 * time.Minute
	// reminderInterval is how often a process logs that it still waits.
	reminderInterval = time.Minute
)

// Claim is a store's claim to reconcile the objects in a scope.
type Claim struct {
	// Cluster must read from the API server.
	Cluster client.Client
	Scope   controller.Scope
	StoreID string
	// Namespace is Sluice's own.
	Namespace string
	// Elected is closed once this process leads its store's controllers. A standby only reports rivals.
	Elected <-chan struct{}
	// Pause must be set at the start.
	Pause  *controller.Pause
	Logger *zap.Logger

	sighting atomic.Pointer[Sighting]
	// held is the Lease as this process last wrote it, or nil.
	held *coordinationv1.Lease
	// otherStore is another store's Lease as it was at the last check, or nil.
	otherStore *coordinationv1.Lease
	// otherStoreSeen is when that Lease last changed. One that a crash left behind never does.
	otherStoreSeen time.Time
	// waitsFor is what was last logged, at loggedAt.
	waitsFor string
	loggedAt time.Time
}

// Sighting is the Leases for a claim's scope, and when the API server listed them.
type Sighting struct {
	Time   time.Time
	Leases []coordinationv1.Lease
}

// LastSighting returns the zero value before the first.
func (c *Claim) LastSighting() Sighting { return *cmp.Or(c.sighting.Load(), &Sighting{}) }

// ListLeases returns all Leases but those of nodes.
func ListLeases(ctx context.Context, cluster client.Reader) ([]coordinationv1.Lease, error) {
	var leases coordinationv1.LeaseList
	withoutNodes := client.MatchingFieldsSelector{Selector: fields.OneTermNotEqualSelector("metadata.namespace", corev1.NamespaceNodeLease)}
	err := cluster.List(ctx, &leases, withoutNodes)
	return leases.Items, err
}

// Run holds the store's Lease while there is no rival, and the pause while there is one, until ctx ends.
func (c *Claim) Run(ctx context.Context) error {
	defer c.release(ctx)
	election := c.Elected
	for {
		if err := c.check(ctx, election == nil); err != nil && ctx.Err() == nil {
			c.Logger.Warn("cannot make sure that no other reconciler runs", zap.Error(err))
		}
		select {
		case <-ctx.Done():
			return nil
		case <-election:
			election = nil
		case <-time.After(wait.Jitter(checkInterval, 1)):
		}
	}
}

func (c *Claim) check(ctx context.Context, leads bool) error {
	ctx, cancel := context.WithTimeout(ctx, leaseDuration)
	defer cancel()
	leases, err := ListLeases(ctx, c.Cluster)
	if err != nil {
		return err
	}
	c.sighting.Store(&Sighting{Time: time.Now(), Leases: StoreLeases(leases, c.Scope)})
	rivals, err := c.rivalsIn(ctx, leases)
	if err != nil {
		return err
	}
	if len(rivals) > 0 {
		c.Pause.Set(true)
		c.release(ctx)
	}
	c.report(strings.Join(rivals, "; "))
	if len(rivals) > 0 || !leads {
		return nil
	}
	err = c.renew(ctx, leases)
	if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) {
		return nil // the next check sees who was first
	}
	c.Pause.Set(false) // a Lease that cannot be written only hides this process from later rivals
	return err
}

func (c *Claim) rivalsIn(ctx context.Context, leases []coordinationv1.Lease) (rivals []string, err error) {
	before := c.otherStore
	c.otherStore = nil
	for _, lease := range leases {
		if before != nil && before.UID == lease.UID && before.ResourceVersion != lease.ResourceVersion {
			c.otherStoreSeen = time.Now()
		}
		rival := rivalOf(&lease, c.Scope, c.StoreID, time.Now())
		if rival == "" {
			continue
		}
		trusted, err := c.isSystemNamespace(ctx, lease.Namespace)
		if err != nil {
			return nil, err
		}
		if !trusted {
			continue
		}
		rivals = append(rivals, rival)
		if strings.HasPrefix(lease.Name, storeLease) {
			c.otherStore = &lease
		}
	}
	if len(rivals) == 0 && time.Since(c.otherStoreSeen) < restartGrace {
		rivals = append(rivals, fmt.Sprintf("the sluice serve with another store, which gets %s to come back; to take over now, restart this process", restartGrace))
	}
	return rivals, nil
}

// isSystemNamespace keeps a tenant from stopping the controllers with a Lease in its own namespace.
func (c *Claim) isSystemNamespace(ctx context.Context, name string) (bool, error) {
	if slices.Contains([]string{c.Namespace, "flux-system", "sluice-system", metav1.NamespaceSystem}, name) {
		return true, nil
	}
	var namespace corev1.Namespace
	err := c.Cluster.Get(ctx, client.ObjectKey{Name: name}, &namespace)
	return slices.Contains([]string{"flux", "sluice"}, namespace.Labels["app.kubernetes.io/part-of"]), client.IgnoreNotFound(err)
}

func (c *Claim) report(waitsFor string) {
	reminderDue := waitsFor != "" && time.Since(c.loggedAt) > reminderInterval
	if waitsFor == c.waitsFor && !reminderDue {
		return
	}
	c.waitsFor = waitsFor
	c.loggedAt = time.Now()
	if waitsFor == "" {
		c.Logger.Info("the other reconciler has stopped")
		return
	}
	c.Logger.Warn("waiting for another reconciler to stop", zap.String("for", waitsFor))
}

// renew writes the Lease to Sluice's namespace or, if that is missing or terminating, to kube-system.
func (c *Claim) renew(ctx context.Context, listed []coordinationv1.Lease) error {
	err := c.renewIn(ctx, c.Namespace, listed)
	if apierrors.IsNotFound(err) || apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
		return c.renewIn(ctx, metav1.NamespaceSystem, listed)
	}
	return err
}

func (c *Claim) renewIn(ctx context.Context, namespace string, listed []coordinationv1.Lease) (err error) {
	host, _ := os.Hostname() // it is only for messages
	lease := &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: namespace, Name: leaseName(storeLease, c.Scope),
			Annotations: map[string]string{hostAnnotation: fmt.Sprintf("%s, pid %d", host, os.Getpid())},
		},
		Spec: coordinationv1.LeaseSpec{HolderIdentity: &c.StoreID, LeaseDurationSeconds: new(int32(leaseDuration / time.Second)), RenewTime: new(metav1.NowMicro())},
	}
	i := slices.IndexFunc(listed, func(other coordinationv1.Lease) bool { return other.Namespace == namespace && other.Name == lease.Name })
	if i < 0 {
		err = c.Cluster.Create(ctx, lease)
	} else {
		lease.ResourceVersion = listed[i].ResourceVersion
		err = c.Cluster.Update(ctx, lease)
	}
	if err == nil {
		c.held = lease
	}
	return err
}

// release lets a rival start at once. If it fails, the Lease expires.
func (c *Claim) release(ctx context.Context) {
	if c.held == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), releaseTimeout)
	defer cancel()
	c.held.Spec.HolderIdentity = nil
	_ = c.Cluster.Update(ctx, c.held)
	c.held = nil
}
