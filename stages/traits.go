package stages

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"strings"
)

// Traits say how the rest of Sluice treats a slot. A slot with none stays in the
// log, goes along when its render is reused, and is shown to no one else.
type Traits uint

// The traits.
const (
	// RenderInput is read by the pure stages. A replay gives them no other slot.
	RenderInput Traits = 1 << iota
	// RenderOutput is a result of the render.
	RenderOutput
	// Applies is what a render hands to the cluster, so it decides a replay's verdict. Any other output only
	// describes the render, and a later release may describe it in more detail.
	Applies
	// Intermediate only passes from one stage of the render to the next.
	Intermediate
	// PerRun describes one run or its cluster. A run that reuses a render does not inherit it.
	PerRun
	// Exported may go into a bundle.
	Exported
	// SentToAgent goes to the agent that applies a run. Other slots may hold other clusters' secrets.
	SentToAgent
)

// Has reports whether t has any of the traits.
func (t Traits) Has(traits Traits) bool { return t&traits != 0 }

// declaration is one entry of the table in slots.go.
type declaration struct {
	valueType reflect.Type
	traits    Traits
	// digests is nil if the slot's type holds none.
	digests func(ctx context.Context, payloads *Payloads) ([]Reference, error)
}

// declared is filled while slots.go is initialized, and only read after that.
var declared = map[string]declaration{}

func declare[T any](name string, traits Traits) Slot[T] {
	declared[name] = declaration{valueType: reflect.TypeFor[T](), traits: traits}
	return Slot[T](name)
}

// declareWithDigests declares a slot whose value names other payloads. Retention keeps what list returns.
func declareWithDigests[T any](name string, traits Traits, list func(T) []Reference) Slot[T] {
	slot := Slot[T](name)
	digests := func(ctx context.Context, payloads *Payloads) ([]Reference, error) {
		value, err := slot.Get(ctx, payloads)
		if err != nil {
			return nil, err
		}
		return list(value), nil
	}
	declared[name] = declaration{valueType: reflect.TypeFor[T](), traits: traits, digests: digests}
	return slot
}

// TraitsOf returns the traits of the slot with that name.
func TraitsOf(slot string) Traits {
	if stage, isTrace := TracedStage(slot); isTrace {
		return traceTraits(stage)
	}
	return declared[slot].traits
}

// SlotsWith returns the names of the slots that have any of the traits, in order. It leaves out the traces.
func SlotsWith(traits Traits) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(declared)), func(slot string) bool { return !TraitsOf(slot).Has(traits) })
}

// TracedStage returns the stage whose trace a slot holds, if it holds a trace.
func TracedStage(slot string) (stage Name, isTrace bool) {
	name, isTrace := strings.CutPrefix(slot, tracePrefix)
	return Name(name), isTrace
}
