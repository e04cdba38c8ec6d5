package sourcespec

import (
	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"

	"github.com/sluice-gitops/sluice/stages/kit/filetree"
)

// Source says what fetch resolves. Exactly one field is set.
type Source struct {
	Folder   *Folder            `json:"folder,omitempty"`
	Git      *Git               `json:"git,omitempty"`
	OCI      *OCI               `json:"oci,omitempty"`
	Bucket   *Bucket            `json:"bucket,omitempty"`
	Tarball  *Tarball           `json:"tarball,omitempty"`
	Artifact *filetree.Artifact `json:"artifact,omitempty"`

	HelmRepository *HelmRepository `json:"helmRepository,omitempty"`
	Chart          *Chart          `json:"chart,omitempty"`
}

// Folder is a directory on the worker's disk.
type Folder struct {
	Path string `json:"path"`
	// Ignore is spec.ignore of the source that the folder stands in for.
	Ignore *string `json:"ignore,omitempty"`
	// Includes are that source's too.
	Includes []Include `json:"includes,omitempty"`
}

// Git is a GitRepository. It names its credentials, and never holds them.
type Git struct {
	// Namespace is where the spec's Secrets are.
	Namespace string                     `json:"namespace"`
	Spec      sourcev1.GitRepositorySpec `json:"spec"`
	// Includes are the entries of spec.include, in order. Whoever starts the run resolves them.
	Includes []Include `json:"includes,omitempty"`
}

// Include is a part of another source's tree, and where it goes.
type Include struct {
	// Name is the GitRepository that the tree is of.
	Name string `json:"name"`
	// Tree is the digest of a stored [Tree].
	Tree     string `json:"tree"`
	FromPath string `json:"fromPath,omitempty"`
	ToPath   string `json:"toPath"`
}

// ResolveInclude returns an entry of spec.include whose repository has the given tree.
func ResolveInclude(entry sourcev1.GitRepositoryInclude, tree string) Include {
	return Include{Name: entry.GitRepositoryRef.Name, Tree: tree, FromPath: entry.GetFromPath(), ToPath: entry.GetToPath()}
}

// OCI is an OCIRepository. It names its credentials, and never holds them.
type OCI struct {
	// Namespace is where the spec's Secrets and ServiceAccount are.
	Namespace string                     `json:"namespace"`
	Spec      sourcev1.OCIRepositorySpec `json:"spec"`
}

// Bucket is a Bucket. It names its credentials, and never holds them.
type Bucket struct {
	// Namespace is where the spec's Secrets are.
	Namespace string              `json:"namespace"`
	Spec      sourcev1.BucketSpec `json:"spec"`
}

// Tarball is the status.artifact of a source that another controller keeps: an
// ExternalArtifact, or a source of Flux's own source-controller.
type Tarball struct {
	URL string `json:"url"`
	// Digest is that of the compressed bytes, such as "sha256:…".
	Digest   string `json:"digest"`
	Revision string `json:"revision"`
	// Keep is set if the artifact becomes that of a source which Sluice fetches.
	Keep *KeptArtifact `json:"keep,omitempty"`
}

// KeptArtifact says what an artifact of source-controller's is, and what its source's status says of it.
type KeptArtifact struct {
	// Index marks a HelmRepository's index, which is no archive.
	Index    bool              `json:"index,omitempty"`
	Chart    ChartDetails      `json:"chart,omitzero"`
	Metadata map[string]string `json:"metadata,omitempty"`
}

// StandIns take the place of the objects that a source names, in a preview,
// whose log is in memory and holds the rendered Secrets anyway.
type StandIns struct {
	// Secrets holds the data of Secrets, by name.
	Secrets map[string]map[string][]byte `json:"secrets,omitempty"`
	// PullSecrets holds the imagePullSecrets of ServiceAccounts, by name.
	PullSecrets map[string][]string `json:"pullSecrets,omitempty"`
	// BaseTrees holds the digests of the trees that stand in for remote bases, by URL.
	BaseTrees map[string]string `json:"bases,omitempty"`
	// Files holds the contents of remote files, by URL.
	Files map[string][]byte `json:"files,omitempty"`
}

// SourceDetails is what a source's status shows beside the revision.
type SourceDetails struct {
	// Metadata holds the annotations of an OCI manifest, for status.artifact.metadata.
	Metadata map[string]string `json:"metadata,omitempty"`
	// Subject is the start of a Git commit's message.
	Subject string `json:"subject,omitempty"`
	// Commits is the digest of a GitRepository's commit log.
	Commits string `json:"commits,omitempty"`
	// Verification is set for a source with spec.verify.
	Verification Verification `json:"verification,omitzero"`
	// Archive is the digest of a stored OCI layer whose layerSelector says copy.
	// Those bytes are the artifact to serve. The tree is what they unpack to, and
	// is empty if they are no archive. It is also a chart's package.
	Archive string `json:"archive,omitempty"`
	// File is the path of the tree's one file that is the artifact to serve: a repository's index.
	File string `json:"file,omitempty"`
	// Chart is set for a HelmChart.
	Chart ChartDetails `json:"chart,omitzero"`
}

// Verification is the outcome of spec.verify, for the SourceVerified condition.
type Verification struct {
	Verified bool `json:"verified"`
	// Mode is set for a GitRepository.
	Mode    sourcev1.GitVerificationMode `json:"mode,omitempty"`
	Message string                       `json:"message"`
	// Signer names the trusted key, or the identity in a keyless signature's certificate.
	Signer string `json:"signer,omitempty"`
}

// Trees returns the digests of the stored trees that the source names.
func (s Source) Trees() (digests []string) {
	var includes []Include
	switch {
	case s.Artifact != nil:
		return []string{s.Artifact.Tree}
	case s.Chart != nil && s.Chart.From != nil:
		return []string{s.Chart.From.Tree}
	case s.Git != nil:
		includes = s.Git.Includes
	case s.Folder != nil:
		includes = s.Folder.Includes
	}
	for _, include := range includes {
		digests = append(digests, include.Tree)
	}
	return digests
}

// TarballOf returns the zero value for nil.
func TarballOf(artifact *meta.Artifact) Tarball {
	if artifact == nil {
		return Tarball{}
	}
	return Tarball{URL: artifact.URL, Digest: artifact.Digest, Revision: artifact.Revision}
}
