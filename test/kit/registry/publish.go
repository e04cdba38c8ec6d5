package registry

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/sluice-gitops/sluice/test/kit/loopback"
)

// The origin that [Registry.Push] records in an artifact's annotations.
const (
	Source   = "https://example.com/fleet"
	Revision = "main@sha1:0123456789abcdef0123456789abcdef01234567"
)

// Push runs flux push artifact on dir, and returns the digest. The reference is repository:tag.
func (r *Registry) Push(ctx context.Context, reference, dir string) (string, error) {
	output, err := run(ctx, dir, "flux", "push", "artifact", "oci://"+r.Admin+"/"+reference,
		"--path", dir, "--source", Source, "--revision", Revision, "--output", "json")
	if err != nil {
		return "", err
	}
	var pushed struct {
		Digest string `json:"digest"`
	}
	err = json.Unmarshal(output, &pushed)
	return pushed.Digest, err
}

// Key is a key pair of cosign's.
type Key struct {
	// Public is the content of cosign.pub.
	Public string

	dir string
}

// NewKey runs cosign generate-key-pair in dir.
func NewKey(ctx context.Context, dir string) (Key, error) {
	if _, err := run(ctx, dir, "cosign", "generate-key-pair"); err != nil {
		return Key{}, err
	}
	public, err := os.ReadFile(filepath.Join(dir, "cosign.pub"))
	return Key{Public: string(public), dir: dir}, err
}

// Format is a way to store a signature.
type Format string

// The formats, as cosign's flag.
const (
	// Bundle is cosign 3's default, which refers to the artifact.
	Bundle Format = "--new-bundle-format=true"
	// SignatureTag is cosign 2's, under a tag that ends in .sig.
	SignatureTag Format = "--new-bundle-format=false"
)

// Sign runs cosign sign, with no transparency log. The reference is repository@digest.
func (r *Registry) Sign(ctx context.Context, reference string, key Key, format Format) error {
	_, err := run(ctx, key.dir, "cosign", "sign", "--key", "cosign.key", "--yes", string(format),
		"--tlog-upload=false", "--use-signing-config=false", "--allow-http-registry", r.Admin+"/"+reference)
	return err
}

func run(ctx context.Context, home, program string, args ...string) ([]byte, error) {
	command, err := loopback.Command(ctx, home, program, args...)
	if err != nil {
		return nil, err
	}
	command.Env = append(command.Env, "COSIGN_PASSWORD=")
	output, err := command.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return nil, fmt.Errorf("%s %s: %w: %s", program, args[0], err, exit.Stderr)
	}
	return output, err
}
