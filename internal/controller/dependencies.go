package controller

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fluxcd/pkg/apis/meta"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
)

// unwatchedPause is between looks at a dependency whose CRD came after this process started.
const unwatchedPause = 5 * time.Second

// readiness is what an applier shows to those that depend on it.
type readiness struct {
	ready bool
	// revision is that of a Kustomization.
	revision string
	// generation and waitsFor carry the making or mending of a cycle to all its members.
	generation int64
	waitsFor   string
}

func readinessOf(object client.Object) readiness {
	shown := applierOf(object)
	view := readiness{ready: *shown.observedGeneration == object.GetGeneration() && shown.state().isReady(), generation: object.GetGeneration()}
	if ready := readyOf(*shown.conditions); ready.Reason == meta.DependencyNotReadyReason {
		view.waitsFor = ready.Message
	}
	if k, ok := object.(*api.Kustomization); ok {
		view.revision = k.Status.LastAppliedRevision
	}
	return view
}

func (a applier) dependencies() []kindName {
	names := make([]kindName, len(a.dependsOn))
	for i, dependency := range a.dependsOn {
		names[i] = kindName{cmp.Or(dependency.Kind, a.kind), client.ObjectKey{Namespace: cmp.Or(dependency.Namespace, a.GetNamespace()), Name: dependency.Name}}
	}
	return names
}

// calls names another applier in a message of a's: by its kind only if that differs.
func (a applier) calls(other kindName) string {
	if other.kind == a.kind {
		return other.ObjectKey.String()
	}
	return other.String()
}

// unreadyDependency returns what self waits for, if anything. lags, if set, finds fault with a Kustomization that is Ready.
func (c appliers) unreadyDependency(ctx context.Context, self applier, lags func(*api.Kustomization) bool) (*obstacle, error) {
	for i, name := range self.dependencies() {
		dependency, fault := newApplier(name.kind), "not found"
		if err := c.get(ctx, name.ObjectKey, dependency); err == nil {
			fault = c.faultOf(ctx, self.Object, dependency, self.dependsOn[i].ReadyExpr, lags)
		} else if !apierrors.IsNotFound(err) && !apimeta.IsNoMatchError(err) {
			return nil, err
		}
		if fault == "" {
			continue
		}
		message := fmt.Sprintf("dependency '%s' %s", self.calls(name), fault)
		if cycle := c.pathBack(ctx, self, name, map[kindName]bool{}); cycle != nil {
			message += fmt.Sprintf(": dependsOn forms a cycle: %s -> %s", self.calls(self.name()), strings.Join(cycle, " -> "))
		}
		return &obstacle{meta.DependencyNotReadyReason, message}, nil
	}
	return nil, nil
}

// faultOf says why a dependency is not ready, or returns "".
func (c appliers) faultOf(ctx context.Context, self, dependency client.Object, readyExpr string, lags func(*api.Kustomization) bool) string {
	if readyExpr != "" {
		if fault := faultByExpression(ctx, readyExpr, self, dependency); fault != "" || !c.options.AdditiveReadyExpr {
			return fault
		}
	}
	switch k, ok := dependency.(*api.Kustomization); {
	case !readinessOf(dependency).ready:
		return "is not ready"
	case ok && lags != nil && lags(k):
		return "revision is not up to date"
	}
	return ""
}

// pathBack returns a chain of dependencies from start to self.
func (c appliers) pathBack(ctx context.Context, self applier, start kindName, visited map[kindName]bool) []string {
	if start == self.name() {
		return []string{self.calls(start)}
	}
	object := newApplier(start.kind)
	if visited[start] || !slices.Contains(c.watched, start.kind) || c.client.Get(ctx, start.ObjectKey, object) != nil {
		return nil
	}
	visited[start] = true
	for _, next := range applierOf(object).dependencies() {
		if rest := c.pathBack(ctx, self, next, visited); rest != nil {
			return append([]string{self.calls(start)}, rest...)
		}
	}
	return nil
}

// lookAgain returns when to ask about a dependency that no watch will report: 0 if self waits for none.
func (c appliers) lookAgain(self applier, blocked *obstacle) time.Duration {
	unwatched := func(name kindName) bool { return !slices.Contains(c.watched, name.kind) }
	if blocked.reason == meta.DependencyNotReadyReason && slices.ContainsFunc(self.dependencies(), unwatched) {
		return unwatchedPause
	}
	return 0
}

// checkDependencies returns what keeps revision from being applied, if anything. A
// dependency with the same source must have applied that very revision, unless a readyExpr decides.
func (p *pass) checkDependencies(ctx context.Context, revision string) (*obstacle, error) {
	if p.deleting() || p.rollback != nil { // a rollback is often the cure for what ails them
		return nil, nil
	}
	return p.unreadyDependency(ctx, applierOf(p.object), func(dependency *api.Kustomization) bool {
		// If it was rolled back, or we wait for our wave, the revisions differ for long. That must not stop the upkeep of what we have.
		upkeep := (dependency.Status.Rollback != nil || p.object.Spec.Member != nil) && p.object.Status.LastAppliedRevision == revision
		return shareSource(dependency, p.object) && dependency.Status.LastAppliedRevision != revision && !upkeep
	})
}
