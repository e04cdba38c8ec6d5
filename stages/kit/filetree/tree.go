package filetree

import "context"

// Artifact is what an earlier run fetched. Runs that share a source refer to
// it, so that the source is fetched once.
type Artifact struct {
	Revision string `json:"revision"`
	// Tree is the digest of a stored [Tree].
	Tree string `json:"tree"`
	// Commits is the digest of the source's commit log, if it has one.
	Commits string `json:"commits,omitempty"`
}

// Tree lists a source's files, in order of path. Paths are relative, with slashes.
type Tree struct {
	Files []File `json:"files"`
	// Omitted lists the paths of the source that are not in the tree, so that an error can say why a file
	// is missing. A folder includes everything below it.
	Omitted []Omission `json:"omitted,omitempty"`
	// ValuesFiles, in a chart's tree, were merged into its values.yaml in this
	// order. Their paths are as in spec.valuesFiles.
	ValuesFiles []File `json:"valuesFiles,omitempty"`

	// Remotes is stored in its own slot, since it differs from run to run. stages.ReadTree sets it.
	Remotes Remotes `json:"-"`
	mounts  map[string]Tree
	reads   *Reads
}

// File is a regular file, whose content is stored under its digest.
type File struct {
	Path   string `json:"path"`
	Digest string `json:"digest"`
	Size   int64  `json:"size"`
	// Pieces are the digests of the content's pieces, in place of Digest. Only a HelmRepository's index has them.
	Pieces []string `json:"pieces,omitempty"`
	// Executable is all that Flux's artifacts keep of a file's mode.
	Executable bool `json:"executable,omitempty"`
	// HasPolicy says that the file names a ChangePolicy. The gate learns from it that a commit brings none, and reads no file.
	HasPolicy bool `json:"hasPolicy,omitempty"`
}

// Digests returns those of the payloads that make up the file, in order.
func (f File) Digests() []string {
	if len(f.Pieces) > 0 {
		return f.Pieces
	}
	return []string{f.Digest}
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
	// OmitEmpty is a folder of an archive that has nothing in it.
	OmitEmpty OmitReason = "empty"
)

// Content gives the bytes of files by their digests.
type Content interface {
	Get(ctx context.Context, digest string) ([]byte, error)
}
