// Package provenance is the record of a render as a model: its steps, its objects, what each
// patch did, and who last set each field. It needs no cluster and renders nothing.
//
// Start at [Run.Load]. A [Run] has steps, which methods name by their index, and an [Object]
// for everything that it held. [Object.Blame] and [Object.History] explain one object.
// Package findings judges runs, and package diff compares them.
//
// A value is masked for where it came from, not for what it looks like: a Secret whose user
// name is "grafana" must not hide every object of that name. [Run.Objects], [Identity] and the
// methods that say "unmasked" hold secrets in the clear.
package provenance
