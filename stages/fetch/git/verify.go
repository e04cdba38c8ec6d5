package git

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/fluxcd/pkg/git/signature"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/object"

	"github.com/sluice-gitops/sluice/stages/fetch/internal/failure"
	"github.com/sluice-gitops/sluice/stages/fetch/internal/session"
	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
)

// verifySignatures checks the signatures that spec.verify asks for. Its message is Flux's.
func verifySignatures(from *mirror, target target, commit *object.Commit, spec *sourcev1.GitRepositoryVerification, keys session.Secret) (sourcespec.Verification, error) {
	message := "verified signature of"
	var signers []string
	if spec.VerifyTag() {
		tag, err := signedTag(from, target)
		if err != nil {
			return sourcespec.Verification{}, err
		}
		key, err := signer(tag.PGPSignature, tag.EncodeWithoutSignature, keys)
		if err != nil {
			return sourcespec.Verification{}, failure.Newf(failure.TagSignatureReason, "the tag %s: %w", target.name, err)
		}
		message += fmt.Sprintf("\n\t- tag '%s@%s' with key '%s'", tag.Name, target.tag, key)
		signers = append(signers, "the key "+key)
	}
	if spec.VerifyHEAD() {
		key, err := signer(commit.PGPSignature, commit.EncodeWithoutSignature, keys)
		if err != nil {
			return sourcespec.Verification{}, failure.Newf(failure.CommitSignatureReason, "the commit %s: %w", target.commit, err)
		}
		message += fmt.Sprintf("\n\t- commit '%s' with key '%s'", target.commit, key)
		signers = append(signers, "the key "+key)
	}
	return sourcespec.Verification{Verified: true, Mode: spec.GetMode(), Message: message, Signer: strings.Join(slices.Compact(signers), " and ")}, nil
}

func signedTag(from *mirror, target target) (*object.Tag, error) {
	if target.tag.IsZero() {
		return nil, failure.Newf(failure.VerificationModeReason, "spec.verify.mode asks for a tag's signature, and spec.ref names no tag")
	}
	tag := &object.Tag{}
	if target.tag != target.commit {
		if err := from.decode(target.tag, plumbing.TagObject, tag); err != nil {
			return nil, err
		}
	}
	if tag.PGPSignature == "" {
		return nil, failure.Newf(failure.UnsignedTagReason, "the tag %s is not signed", target.name)
	}
	// The commit came from the server's listing, which the signature does not cover.
	if peeled, err := from.peel(target.tag); err != nil || peeled != target.commit {
		return nil, failure.Newf(failure.TagSignatureReason, "the tag %s does not point at the commit %s", target.name, target.commit)
	}
	return tag, nil
}

// signer returns the id of the trusted key that made a signature.
func signer(signed string, encode func(plumbing.EncodedObject) error, keys session.Secret) (string, error) {
	if signed == "" {
		return "", errors.New("it is not signed")
	}
	encoded := &plumbing.MemoryObject{}
	if err := encode(encoded); err != nil {
		return "", err
	}
	reader, _ := encoded.Reader() // from memory
	payload, _ := io.ReadAll(reader)
	kind := "PGP"
	verify := signature.VerifyPGPSignature
	if signature.IsSSHSignature(signed) {
		kind = "SSH"
		verify = signature.VerifySSHSignature
	}
	var trusted []string
	for _, name := range keys.Keys() {
		if strings.HasSuffix(name, ".sshpub") == (kind == "SSH") {
			trusted = append(trusted, keys.Text(name))
		}
	}
	key, err := verify(signed, payload, trusted...)
	if errors.Is(err, signature.ErrNoMatchingKey) {
		return "", fmt.Errorf("no %s key in %s made its signature", kind, keys.Origin)
	}
	return key, err
}
