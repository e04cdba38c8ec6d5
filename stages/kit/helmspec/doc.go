// Package helmspec describes the inputs and results of a HelmRelease's run, without importing Helm.
// Start at [Release].
package helmspec
