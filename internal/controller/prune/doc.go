// Package prune decides who owns an object and what may be deleted. It is a function
// of a [Snapshot] of the cluster, with no client, clock or log. Start at [NewPlan].
//
// An object is stale when a Kustomization's inventory has it and its render does not.
// A stale object is in one of these states, which status.deletions remembers:
//
//	Waiting    other Kustomizations or HelmReleases are about to show whether it moved to them
//	Undecided  it may have moved to one that is broken or suspended
//	Moving     another owner renders it, and has yet to apply it
//	Held       the guard wants a person to approve its deletion
//	Due        the next apply deletes it
//
// Waiting, Undecided and Moving are judged again at each reconcile. Held ends with an
// approval, as Undecided can. An object in any state becomes Moving when another
// owner renders it, and stops being stale when its own renders it again.
//
// Helm forgets what it drops, so [FindMoves] and [PlanRelease] decide before an upgrade.
// What they cannot decide by then is left in place. Such a leftover has the same states.
package prune
