package history

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/ssa"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/helmspec"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
	"github.com/sluice-gitops/sluice/store"
)

// outcome is what an ended run did with its objects, as far as that is known without reading them.
type outcome struct {
	// rendered is a fingerprint of the objects and live patches. It is empty for a run that did not get that far.
	rendered string
	// actions and inventory are by name. They are nil if apply wrote nothing.
	actions   map[string]ssa.Action
	inventory map[string]bool
	// livePlanned says that the run's live patches are known, and liveWritten that the cluster has them.
	livePlanned, liveWritten bool
}

func (h *History) outcomeOf(ctx context.Context, last store.Entry) (outcome, error) {
	payloads := h.payloads(last)
	o := outcome{livePlanned: last.Passed(string(stages.LivePlan)), liveWritten: last.Passed(string(stages.LiveWrite))}
	if stages.AppliedSlot.Digest(payloads) == "" && stages.ObjectsSlot.Digest(payloads) == "" {
		return o, nil
	}
	// A run that applies no objects belongs to a deleted Kustomization.
	o.rendered = fingerprint([]string{stages.ObjectsSlot.Digest(payloads), stages.TraceSlot(stages.LivePlan).Digest(payloads)})
	if stages.AppliedSlot.Digest(payloads) == "" {
		return o, nil
	}
	applied, err := stages.AppliedSlot.Get(ctx, payloads)
	o.actions = map[string]ssa.Action{}
	o.inventory = map[string]bool{}
	for _, action := range applied.Actions {
		o.actions[action.Object] = ssa.Action(action.Action)
	}
	for _, name := range kubeobj.InventoryNames(applied.Inventory) {
		o.inventory[name] = true
	}
	if err != nil {
		return o, err
	}
	inSync, err := isReleaseInSync(ctx, last, payloads)
	for name := range o.inventory {
		if inSync && o.actions[name] == "" { // Helm reports only what it writes, which for an adopted release is nothing
			o.actions[name] = ssa.UnchangedAction
		}
	}
	return o, err
}

// isReleaseInSync reports whether a HelmRelease's run has left the release as rendered. A bundle tells only that apply has succeeded.
func isReleaseInSync(ctx context.Context, last store.Entry, payloads *stages.Payloads) (bool, error) {
	if last.Object.Kind != helmv2.HelmReleaseKind || !last.Passed(string(stages.Apply)) {
		return false, nil
	}
	if !stages.ReleasedSlot.IsSet(payloads) {
		return true, nil
	}
	released, err := stages.ReleasedSlot.Get(ctx, payloads)
	return released.Next == helmspec.NextAtInterval, err
}

// reached is equal for runs that got the same objects into the cluster, whether or not they had to write them.
func (o outcome) reached() string {
	held := slices.DeleteFunc(slices.Sorted(maps.Keys(o.actions)), func(name string) bool { return !holds(o.actions[name]) })
	return fingerprint([]any{held, o.inventory, o.livePlanned, o.liveWritten})
}

func (o outcome) wrote() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(o.actions)), func(action ssa.Action) bool { return writes(action) || action == ssa.DeletedAction })
}

func writes(action ssa.Action) bool {
	return action == ssa.CreatedAction || action == ssa.ConfiguredAction
}

// holds reports whether the cluster has the rendered object after an action.
func holds(action ssa.Action) bool { return writes(action) || action == ssa.UnchangedAction }

// resultFor says what apply did with an object, and whether the cluster now matches the run.
func (o outcome) resultFor(object item, rendered bool) (did ssa.Action, applied bool) {
	if object.Live {
		return "", o.liveWritten
	}
	name := object.Name
	if _, known := o.actions[name]; !known && !o.inventory[name] {
		name = withoutNamespace(name) // the server drops the namespace of a kind that has none
	}
	did = o.actions[name]
	if rendered {
		return did, holds(did)
	}
	leftInventory := o.inventory != nil && !o.inventory[name]
	return did, did == ssa.DeletedAction || leftInventory
}

// withoutNamespace turns Kind/namespace/name into Kind/name.
func withoutNamespace(name string) string {
	kind, _, _ := strings.Cut(name, "/")
	return kind + "/" + name[strings.LastIndex(name, "/")+1:]
}

// fingerprint is kept only in sealed rows, so it needs no key.
func fingerprint[T any](value T) string {
	encoded, _ := json.Marshal(value) // the value was decoded from JSON
	sum := sha256.Sum256(encoded)
	return hex.EncodeToString(sum[:12])
}
