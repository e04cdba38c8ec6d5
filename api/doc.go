// Package api holds Flux's Kustomization and HelmRelease with Sluice's optional fields.
// They are served in Flux's own groups and versions, so existing objects need no change.
//
// +kubebuilder:object:generate=true
// +groupName=kustomize.toolkit.fluxcd.io
// +versionName=v1
package api
