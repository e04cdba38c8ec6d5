package main

import (
	"context"
	"fmt"
)

// measureGrowth compares each kind of work with ten times as much of it.
func (b *bench) measureGrowth(ctx context.Context) error {
	var renders [2]usage
	for i, objects := range []int{1000, 10_000} {
		dir, err := b.write(large(objects))
		if err == nil {
			renders[i], err = measure(ctx, dir, objects, b.sluice, "render", ".")
		}
		if err != nil {
			return err
		}
	}
	compare(&b.table, "render of 1,000 objects", renders[0].took, renders[1].took, "10,000")
	compare(&b.table, "its peak memory", renders[0].peak, renders[1].peak, "10,000")

	few, err := b.sync(ctx, b.size, b.startSluice)
	if err != nil {
		return err
	}
	many, err := b.sync(ctx, 10*b.size, b.startSluice)
	against := fmt.Sprintf("%d Kustomizations", 10*b.size)
	compare(&b.table, fmt.Sprintf("first sync of %d", b.size), few.first.took, many.first.took, against)
	compare(&b.table, "a commit that changes one overlay", few.overlay.took, many.overlay.took, against)
	compare(&b.table, "a commit that changes one object of the base", few.base.took, many.base.took, against)
	compare(&b.table, "peak memory", few.peak, many.peak, against)
	return err
}
