package git

import (
	"fmt"
	"strings"

	"github.com/ProtonMail/go-crypto/openpgp/armor"
	"github.com/ProtonMail/go-crypto/openpgp/packet"
	"github.com/go-git/go-git/v5/plumbing/object"
	"github.com/hiddeco/sshsig"
	"golang.org/x/crypto/ssh"

	"github.com/sluice-gitops/sluice/stages/fetch/internal/session"
	"github.com/sluice-gitops/sluice/stages/kit/commits"
	"github.com/sluice-gitops/sluice/stages/kit/phrase"
)

// maxCommitText bounds a commit's author and subject.
const maxCommitText = 200

// describe returns a commit's entry for the log. Keys are those that the source trusts, if any.
func (m *mirror) describe(commit *object.Commit, keys session.Secret) commits.Entry {
	subject, _, _ := strings.Cut(strings.TrimSpace(commit.Message), "\n")
	entry := commits.Entry{Commit: commits.Commit{
		Hash:    commit.Hash.String(),
		Author:  phrase.Clip(commit.Author.Name, maxCommitText),
		Email:   phrase.Clip(commit.Author.Email, maxCommitText),
		Subject: phrase.Clip(strings.TrimSpace(subject), maxCommitText),
	}}
	if written := commit.Author.When.UTC(); written.Year() >= 0 && written.Year() <= 9999 { // JSON has no other years
		entry.Time = written
	}
	whole, err := m.commit(commit.Hash) // the walk may have dropped a parent
	entry.Merge = err == nil && whole.NumParents() > 1
	if err == nil && whole.PGPSignature != "" {
		entry.Signer, err = signer(whole.PGPSignature, whole.EncodeWithoutSignature, keys)
		entry.Verified = err == nil
		if !entry.Verified {
			entry.Signer = namedKey(whole.PGPSignature)
		}
	}
	entry.Parents = m.compareWithParents(commit)
	return entry
}

// namedKey returns the key that a signature claims to be made with.
func namedKey(signature string) string {
	if parsed, err := sshsig.Unarmor([]byte(signature)); err == nil {
		return ssh.FingerprintSHA256(parsed.PublicKey)
	}
	if block, err := armor.Decode(strings.NewReader(signature)); err == nil {
		first, _ := packet.Read(block.Body)
		if parsed, ok := first.(*packet.Signature); ok && parsed.IssuerKeyId != nil {
			return fmt.Sprintf("%016X", *parsed.IssuerKeyId)
		}
	}
	return "an unknown key"
}
