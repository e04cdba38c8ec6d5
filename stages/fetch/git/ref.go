package git

import (
	"cmp"
	"context"
	"slices"
	"strings"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"

	"github.com/sluice-gitops/sluice/stages/fetch/internal/semverrange"
)

// defaultBranch is Flux's, whatever the server's HEAD says.
const defaultBranch = "master"

// target is a commit, and what to download to get it.
type target struct {
	// name is the reference's name in the revision. It is empty for a bare commit.
	name   string
	commit plumbing.Hash
	// tag is what a tag's reference points at: the commit, unless the tag is annotated.
	tag plumbing.Hash
	// wants are the hashes to request. If history is set, the commit must be found among their ancestors.
	wants   []plumbing.Hash
	history bool
}

func (t target) revision() string {
	if t.name == "" {
		return "sha1:" + t.commit.String()
	}
	return t.name + "@sha1:" + t.commit.String()
}

func (t target) notFound() error {
	if t.name == "" {
		return operationFailure("none of its branches has the commit %s", t.commit)
	}
	return operationFailure("%q has no commit %s", t.name, t.commit)
}

// resolve finds ref among what the server offers. The order is that of Flux's
// code, in which a tag outranks a range, though its manual says otherwise.
func (r *remote) resolve(ctx context.Context, ref *sourcev1.GitRepositoryRef) (target, error) {
	ref = cmp.Or(ref, &sourcev1.GitRepositoryRef{})
	switch {
	case ref.Commit != "":
		return r.resolveCommit(ref)
	case ref.Name != "":
		return r.resolveName("reference", "", ref.Name)
	case ref.Tag != "":
		return r.resolveTag(ref.Tag)
	case ref.SemVer != "":
		return r.resolveRange(ctx, ref.SemVer)
	}
	return r.resolveBranch(cmp.Or(ref.Branch, defaultBranch))
}

func (r *remote) resolveBranch(name string) (target, error) {
	return r.resolveName("branch", "refs/heads/", name)
}

func (r *remote) resolveTag(name string) (target, error) {
	return r.resolveName("tag", "refs/tags/", name)
}

func (r *remote) resolveName(kind, prefix, name string) (target, error) {
	full := strings.TrimSuffix(prefix+name, "^{}")
	hash, ok := r.refs.References[full]
	if full == plumbing.HEAD.String() && r.refs.Head != nil {
		hash = *r.refs.Head
		ok = true
	}
	if !ok {
		return target{}, operationFailure("it has no %s %q: set spec.ref to one that it has", kind, name)
	}
	found := target{name: name, commit: cmp.Or(r.refs.Peeled[full], hash), wants: []plumbing.Hash{hash}}
	if plumbing.ReferenceName(full).IsTag() {
		found.tag = hash
	}
	return found, nil
}

// resolveRange takes the highest tag in a range. Of those that differ only in
// their build metadata, the one with the newest commit wins.
func (r *remote) resolveRange(ctx context.Context, versions string) (target, error) {
	var tags []string
	for name := range r.refs.References {
		if tag, ok := strings.CutPrefix(name, "refs/tags/"); ok {
			tags = append(tags, tag)
		}
	}
	highest, err := semverrange.Highest(tags, versions)
	if err != nil {
		return target{}, operationFailure("%w", err)
	}
	if len(highest) == 1 {
		return r.resolveTag(highest[0])
	}
	targets := make([]target, len(highest))
	var wants []plumbing.Hash
	for i, tag := range highest {
		targets[i], _ = r.resolveTag(tag) // cannot fail: the tag is from the listing
		wants = append(wants, targets[i].wants...)
	}
	if err := r.download(ctx, wants, false); err != nil {
		return target{}, err
	}
	committed := map[plumbing.Hash]int64{}
	for _, candidate := range targets {
		commit, err := r.mirror.commit(candidate.commit)
		if err != nil {
			return target{}, err
		}
		committed[candidate.commit] = commit.Committer.When.Unix()
	}
	return slices.MaxFunc(targets, func(a, b target) int { return cmp.Compare(committed[a.commit], committed[b.commit]) }), nil
}

// resolveCommit looks for a commit on spec.ref.branch, or on any branch. It never requests the hash itself,
// because a forge would also serve a commit from someone else's fork.
func (r *remote) resolveCommit(ref *sourcev1.GitRepositoryRef) (target, error) {
	if !plumbing.IsHash(ref.Commit) {
		return target{}, operationFailure("spec.ref.commit must be a full hash of 40 digits, not %q", ref.Commit)
	}
	tips := r.tips(plumbing.ReferenceName.IsBranch)
	if ref.Branch != "" {
		branch, err := r.resolveBranch(ref.Branch)
		if err != nil {
			return target{}, err
		}
		tips = branch.wants
	}
	return withWants(tips, target{name: cmp.Or(ref.Name, ref.Branch), commit: plumbing.NewHash(ref.Commit)}), nil
}

// resolveHash finds a commit as git fetch would, for a submodule or a remote base.
func (r *remote) resolveHash(commit plumbing.Hash) target {
	if r.refs.Capabilities.Supports(capability.AllowReachableSHA1InWant) {
		return target{commit: commit, wants: []plumbing.Hash{commit}}
	}
	return withWants(r.tips(func(name plumbing.ReferenceName) bool { return name.IsBranch() || name.IsTag() }), target{commit: commit})
}

// withWants fills in the wants of a target whose commit is among tips or their ancestors.
func withWants(tips []plumbing.Hash, pinned target) target {
	if slices.Contains(tips, pinned.commit) {
		pinned.wants = []plumbing.Hash{pinned.commit}
	} else {
		pinned.wants = tips
		pinned.history = true
	}
	return pinned
}

func (r *remote) tips(counts func(plumbing.ReferenceName) bool) []plumbing.Hash {
	var tips []plumbing.Hash
	for name, hash := range r.refs.References {
		if counts(plumbing.ReferenceName(name)) {
			tips = append(tips, hash)
		}
	}
	plumbing.HashesSort(tips)
	return slices.Compact(tips)
}
