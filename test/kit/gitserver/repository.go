package gitserver

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// DefaultBranch is the branch that a new repository commits to.
const DefaultBranch = "main"

// Repository is one repository of a [Server]. Clients may read it at any time;
// its methods are for one goroutine.
type Repository struct {
	// URL is where clients clone it from.
	URL string
	// SSH is its URL for that protocol, which needs [Server.Identity] and [Server.KnownHosts].
	SSH string

	dir    string
	branch string
}

// Create makes an empty repository.
func (s *Server) Create(name string) (*Repository, error) {
	repository := &Repository{
		URL:    s.http.URL + "/" + name + ".git",
		SSH:    "ssh://git@" + s.ssh.listener.Addr().String() + "/" + name + ".git",
		dir:    filepath.Join(s.root, name+".git"),
		branch: DefaultBranch,
	}
	if _, err := repository.Git("init", "--bare", "--template=", "--initial-branch="+DefaultBranch); err != nil {
		return nil, err
	}
	return repository, nil
}

// Change is the content of a commit. What it does not name stays as it was.
type Change struct {
	Message string
	// Author is a name; the committer's by default.
	Author string
	// Merge is the hash of a second parent. Files must repeat what the merge takes from it.
	Merge string
	// Time is the committer's; now by default.
	Time time.Time
	// Files maps a path to its content.
	Files map[string]string
	// Executables are like Files, with that mode.
	Executables map[string]string
	// Symlinks maps a path to its target.
	Symlinks map[string]string
	// Submodules maps a path to the hash of a commit.
	Submodules map[string]string
	// Delete lists files and folders, which go before the rest is written.
	Delete []string
}

// Commit adds a commit to the current branch, and returns its hash.
func (r *Repository) Commit(change Change) (string, error) {
	ref := "refs/heads/" + r.branch
	parent, err := r.Git("for-each-ref", "--format=%(objectname)", ref)
	if err != nil {
		return "", err
	}
	if _, err := r.run(change.script(ref, parent), "fast-import", "--quiet"); err != nil {
		return "", err
	}
	return r.Git("rev-parse", ref)
}

// script writes the change for git fast-import, which needs no work tree.
func (c Change) script(ref, parent string) string {
	var script strings.Builder
	data := func(text string) { fmt.Fprintf(&script, "data %d\n%s\n", len(text), text) }
	moment := cmp.Or(c.Time, time.Now()).Unix()
	fmt.Fprintf(&script, "commit %s\n", ref)
	if c.Author != "" {
		fmt.Fprintf(&script, "author %s <author@example.com> %d +0000\n", c.Author, moment)
	}
	fmt.Fprintf(&script, "committer gitserver <gitserver@example.com> %d +0000\n", moment)
	data(c.Message)
	if parent != "" {
		fmt.Fprintf(&script, "from %s\n", parent)
	}
	if c.Merge != "" {
		fmt.Fprintf(&script, "merge %s\n", c.Merge)
	}
	for _, path := range c.Delete {
		fmt.Fprintf(&script, "D %s\n", quote(path))
	}
	for mode, blobs := range map[string]map[string]string{"100644": c.Files, "100755": c.Executables, "120000": c.Symlinks} {
		for _, path := range slices.Sorted(maps.Keys(blobs)) {
			fmt.Fprintf(&script, "M %s inline %s\n", mode, quote(path))
			data(blobs[path])
		}
	}
	for path, commit := range c.Submodules {
		fmt.Fprintf(&script, "M 160000 %s %s\n", commit, quote(path))
	}
	return script.String()
}

func quote(path string) string {
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`).Replace(path) + `"`
}

// Branch makes name the current branch. A new one starts at the current commit.
func (r *Repository) Branch(name string) error {
	known, err := r.Git("for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads")
	if err != nil {
		return err
	}
	if branches := strings.Fields(known); slices.Contains(branches, r.branch) && !slices.Contains(branches, name) {
		if _, err := r.Git("branch", name, "refs/heads/"+r.branch); err != nil {
			return err
		}
	}
	r.branch = name
	return nil
}

// Tag puts an annotated tag on the current commit, or moves it there.
func (r *Repository) Tag(name string) error {
	_, err := r.Git("tag", "--force", "--message="+name, name, "refs/heads/"+r.branch)
	return err
}

// Git runs any git command in the repository, which is bare, and returns its output.
func (r *Repository) Git(args ...string) (string, error) { return r.run("", args...) }

func (r *Repository) run(stdin string, args ...string) (string, error) {
	var stderr bytes.Buffer
	command := exec.Command("git", args...)
	command.Env = append(Environment(), "GIT_DIR="+r.dir)
	command.Stdin = strings.NewReader(stdin)
	command.Stderr = &stderr
	output, err := command.Output()
	if err != nil {
		return "", fmt.Errorf("git %s: %w: %s", strings.Join(args, " "), err, bytes.TrimSpace(stderr.Bytes()))
	}
	return string(bytes.TrimSpace(output)), nil
}
