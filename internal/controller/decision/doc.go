// Package decision says what a controller does next with a Kustomization or a
// HelmRelease. It is a function of values, with no client, clock or log. Start at [Decide].
//
// An object's newest run is in one of these phases:
//
//	Rendering  a worker has it, or will: the controller waits, or supersedes it
//	AtGate     rendered: the controller admits it, holds it, refuses it or supersedes it
//	Writing    a worker may be writing to the cluster: nothing interrupts it
//	Checking   applied: health or live-plan has it, and it may be superseded
//	Ended      succeeded, failed or superseded: the controller starts another when one is due
//
// While no new render can be applied, a repair undoes drift from the last applied one. See repair.go.
//
// Some facts cost requests to observe. [Decide] therefore asks for each fact
// that it needs, and the controller observes only those.
package decision
