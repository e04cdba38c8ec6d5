// Package controller holds what the controllers share: their clients and options, an
// object's newest run, conditions, status writes, Events and watches. Start at [Env].
//
// The controllers are in the packages source, kustomization, helmrelease and fleet,
// and package setup adds them to a manager. They start the runs of a cluster's
// objects, and are the only writers of those objects' status.
//
// A reconcile never waits for a run, and keeps only caches in memory. It brings the
// status up to date with the object's newest run, compares that run's inputs with those
// that a run would have now, and takes the step that is due. A restart, at any
// point, is therefore only another reconcile.
package controller
