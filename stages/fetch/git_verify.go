package fetch

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/fluxcd/pkg/git/signature"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/object"

	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
)

// verifyGit checks the signatures that spec.verify asks for. Its message is Flux's.
func verifyGit(from *mirror, target target, commit *object.Commit, spec *sourcev1.GitRepositoryVerification, keys secret) (sourcespec.Verification, error) {
	message := "verified signature of"
	if spec.VerifyTag() {
		tag, err := signedTag(from, target)
		if err != nil {
			return sourcespec.Verification{}, err
		}
		key, err := signer(tag.PGPSignature, tag.EncodeWithoutSignature, keys)
		if err != nil {
			return sourcespec.Verification{}, failf(reasonTagSignature, "the tag %s: %w", target.name, err)
		}
		message += fmt.Sprintf("\n\t- tag '%s@%s' with key '%s'", tag.Name, target.tag, key)
	}
	if spec.VerifyHEAD() {
		key, err := signer(commit.PGPSignature, commit.EncodeWithoutSignature, keys)
		if err != nil {
			return sourcespec.Verification{}, failf(reasonCommitSignature, "the commit %s: %w", target.commit, err)
		}
		message += fmt.Sprintf("\n\t- commit '%s' with key '%s'", target.commit, key)
	}
	return sourcespec.Verification{Verified: true, Mode: spec.GetMode(), Message: message}, nil
}

func signedTag(from *mirror, target target) (*object.Tag, error) {
	if target.tag.IsZero() {
		return nil, failf(reasonVerificationMode, "spec.verify.mode asks for a tag's signature, and spec.ref names no tag")
	}
	tag := &object.Tag{}
	if target.tag != target.commit {
		if err := from.decode(target.tag, plumbing.TagObject, tag); err != nil {
			return nil, err
		}
	}
	if tag.PGPSignature == "" {
		return nil, failf(reasonUnsignedTag, "the tag %s is not signed", target.name)
	}
	// The commit is so far only the server's word.
	if peeled, err := from.peel(target.tag); err != nil || peeled != target.commit {
		return nil, failf(reasonTagSignature, "the tag %s does not point at the commit %s", target.name, target.commit)
	}
	return tag, nil
}

// signer returns the id of the trusted key that made a signature.
func signer(signed string, encode func(plumbing.EncodedObject) error, keys secret) (string, error) {
	if signed == "" {
		return "", errors.New("it is not signed")
	}
	encoded := &plumbing.MemoryObject{}
	if err := encode(encoded); err != nil {
		return "", err
	}
	reader, _ := encoded.Reader() // from memory
	payload, _ := io.ReadAll(reader)
	kind, verify := "PGP", signature.VerifyPGPSignature
	if signature.IsSSHSignature(signed) {
		kind, verify = "SSH", signature.VerifySSHSignature
	}
	var trusted []string
	for _, name := range keys.keys() {
		if strings.HasSuffix(name, ".sshpub") == (kind == "SSH") {
			trusted = append(trusted, keys.text(name))
		}
	}
	key, err := verify(signed, payload, trusted...)
	if errors.Is(err, signature.ErrNoMatchingKey) {
		return "", fmt.Errorf("no %s key in %s made its signature", kind, keys.origin)
	}
	return key, err
}
