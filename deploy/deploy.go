// Package deploy holds the manifests that Sluice needs in a cluster.
package deploy

import "embed"

// CRDs has the definition of each kind that Sluice serves, as crds/PLURAL.GROUP.yaml.
//
//go:embed crds/*.yaml
var CRDs embed.FS

// Overlays has the kustomizations of an installation in one pod.
//
//go:embed base single
var Overlays embed.FS
