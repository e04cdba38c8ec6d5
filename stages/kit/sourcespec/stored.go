package sourcespec

import (
	"github.com/fluxcd/pkg/apis/meta"

	"github.com/sluice-gitops/sluice/stages/kit/filetree"
)

// Archive describes the bytes that are served for one tree.
type Archive struct {
	// Tree is the digest of a stored tree.
	Tree string `json:"tree"`
	// Layer is the digest of a stored OCI layer, chart package or index, to serve in place of the tree.
	Layer string `json:"layer,omitempty"`
	// File is the path of a file to serve in place of the whole tree.
	File string `json:"file,omitempty"`
	// Segmented says that the tar.gz is compressed in segments, which gives other bytes.
	Segmented bool `json:"segmented,omitempty"`

	// Digest is the plain SHA-256 of the bytes, as status.artifact has it.
	Digest string `json:"digest"`
	Size   int64  `json:"size"`
}

// Earlier is how a source stood when a run started. With it, the newest run alone
// gives the last good artifact, however many fetches have failed since.
type Earlier struct {
	// Shown is the artifact that the status had.
	Shown Version `json:"shown,omitzero"`
	// Kept is zero if that artifact came from Flux, or from a log that was lost.
	Kept   StoredArtifact `json:"kept,omitzero"`
	Failed bool           `json:"failed,omitempty"`
	// Suspended marks a run that fetches Shown again, by its hash alone.
	Suspended bool `json:"suspended,omitempty"`
}

// Version tells one artifact of a source from another.
type Version struct {
	Revision string `json:"revision"`
	Digest   string `json:"digest"`
}

// VersionOf returns the zero value for nil.
func VersionOf(artifact *meta.Artifact) Version {
	if artifact == nil {
		return Version{}
	}
	return Version{Revision: artifact.Revision, Digest: artifact.Digest}
}

// StoredArtifact is an artifact whose files the log holds.
type StoredArtifact struct {
	Archive
	Revision string            `json:"revision"`
	Metadata map[string]string `json:"metadata,omitempty"`
	// Commits is the digest of a GitRepository's commit log.
	Commits string `json:"commits,omitempty"`
	// Chart is set for a HelmChart, and Generation is that of the spec which gave the chart.
	Chart      ChartDetails `json:"chart,omitzero"`
	Generation int64        `json:"generation,omitempty"`
}

// Exists is false for the zero value.
func (a StoredArtifact) Exists() bool { return a.Digest != "" }

// Files returns the artifact as its users see it.
func (a StoredArtifact) Files() filetree.Artifact {
	return filetree.Artifact{Revision: a.Revision, Tree: a.Tree, Commits: a.Commits}
}

// Version returns the artifact's revision and digest.
func (a StoredArtifact) Version() Version { return Version{Revision: a.Revision, Digest: a.Digest} }
