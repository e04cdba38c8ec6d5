package stages

import (
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
)

// Source says what fetch resolves. Exactly one field is set.
type Source struct {
	Folder   *Folder   `json:"folder,omitempty"`
	Git      *Git      `json:"git,omitempty"`
	OCI      *OCI      `json:"oci,omitempty"`
	Bucket   *Bucket   `json:"bucket,omitempty"`
	Tarball  *Tarball  `json:"tarball,omitempty"`
	Artifact *Artifact `json:"artifact,omitempty"`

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
}

// Artifact is what an earlier run fetched. Runs that share a source refer to
// it, so that the source is fetched once.
type Artifact struct {
	Revision string `json:"revision"`
	// Tree is the digest of a stored [Tree].
	Tree string `json:"tree"`
}

// StandInsSlot is an optional input of a fetch that has no cluster to ask.
const StandInsSlot Slot[StandIns] = "source.standins"

// StandIns take the place of the objects that a source names, in a preview,
// whose log is in memory and holds the rendered Secrets anyway.
type StandIns struct {
	// Secrets holds the data of Secrets, by name.
	Secrets map[string]map[string][]byte `json:"secrets,omitempty"`
	// PullSecrets holds the imagePullSecrets of ServiceAccounts, by name.
	PullSecrets map[string][]string `json:"pullSecrets,omitempty"`
}

// SourceDetailsSlot is fetch's second output. It is empty if there is nothing to
// say, and is also filled when a signature is refused.
const SourceDetailsSlot Slot[SourceDetails] = "source.details"

// SourceDetails is what a source's status shows beside the revision.
type SourceDetails struct {
	// Metadata holds the annotations of an OCI manifest, for status.artifact.metadata.
	Metadata map[string]string `json:"metadata,omitempty"`
	// Verification is set for a source with spec.verify.
	Verification Verification `json:"verification,omitzero"`
	// Archive is the digest of a stored OCI layer whose layerSelector says copy.
	// Those bytes are the artifact to serve. The tree is what they unpack to, and
	// is empty if they are no archive. It is also a chart's package, and a repository's index.
	Archive string `json:"archive,omitempty"`
	// Chart is set for a HelmChart.
	Chart ChartDetails `json:"chart,omitzero"`
}

// Verification is the outcome of spec.verify, for the SourceVerified condition.
type Verification struct {
	Verified bool `json:"verified"`
	// Mode is set for a GitRepository.
	Mode    sourcev1.GitVerificationMode `json:"mode,omitempty"`
	Message string                       `json:"message"`
}

// Tree lists a source's files, in order of path. Paths are relative, with slashes.
type Tree struct {
	Files []File `json:"files"`
	// Omitted lists what the source holds and the tree does not, so that an
	// error can say why a file is missing. A folder stands for all below it.
	Omitted []Omission `json:"omitted,omitempty"`
	// ValuesFiles, in a chart's tree, were merged into its values.yaml in this
	// order. Their paths are as in spec.valuesFiles.
	ValuesFiles []File `json:"valuesFiles,omitempty"`

	// Remotes is stored apart, since it differs from run to run. [ReadTree] adds it.
	Remotes Remotes `json:"-"`
	mounts  map[string]Tree
	reads   *Reads
}

// File is a regular file, whose content is stored under its digest.
type File struct {
	Path   string `json:"path"`
	Digest string `json:"digest"`
	Size   int64  `json:"size"`
	// Executable is all that Flux's artifacts keep of a file's mode.
	Executable bool `json:"executable,omitempty"`
}

// Omission is a path that was left out of a tree.
type Omission struct {
	Path string     `json:"path"`
	Why  OmitReason `json:"why"`
}

// OmitReason says why a path was left out of a tree.
type OmitReason string

// The reasons for an [Omission].
const (
	OmitSymlink   OmitReason = "symlink"
	OmitSubmodule OmitReason = "submodule"
	// OmitIgnored covers .sourceignore, spec.ignore and Flux's default exclusions.
	OmitIgnored OmitReason = "ignored"
	// OmitSparse is a path outside spec.sparseCheckout.
	OmitSparse OmitReason = "sparse"
	// OmitUntracked is a path of a checkout that Git ignores, so no commit has it.
	OmitUntracked OmitReason = "untracked"
)
