// Package kubeobj names and lists rendered Kubernetes objects as Flux does. Start at [Objects].
package kubeobj
