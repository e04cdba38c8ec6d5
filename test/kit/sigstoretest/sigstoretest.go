// Package sigstoretest signs artifacts without a key, as cosign does with Fulcio and Rekor. Start at [New].
package sigstoretest

import (
	"crypto"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/sigstore/sigstore-go/pkg/root"
	"github.com/sigstore/sigstore-go/pkg/testing/ca"
	"github.com/sigstore/sigstore-go/pkg/tlog"
	"github.com/stretchr/testify/require"
)

// Issuer is the OIDC issuer of every certificate.
const Issuer = "https://issuer.example.com"

// Sigstore is a certificate authority and a transparency log, in memory.
type Sigstore struct {
	t       *testing.T
	virtual *ca.VirtualSigstore
	logID   []byte
}

// New returns a Sigstore with new keys.
func New(t *testing.T) *Sigstore {
	virtual, err := ca.NewVirtualSigstore()
	require.NoError(t, err)
	encoded, err := virtual.RekorLogID()
	require.NoError(t, err)
	logID, err := hex.DecodeString(encoded)
	require.NoError(t, err)
	return &Sigstore{t, virtual, logID}
}

// TrustedRoot returns trusted_root.json. The certificates are in no log, so a root that names one refuses them.
func (s *Sigstore) TrustedRoot(withCertificateLog bool) string {
	logs := s.virtual.RekorLogs()
	for _, log := range logs {
		log.ID = s.logID
	}
	var certificateLogs map[string]*root.TransparencyLog
	if withCertificateLog {
		certificateLogs = logs
	}
	trusted, err := root.NewTrustedRoot(root.TrustedRootMediaType01, s.virtual.FulcioCertificateAuthorities(), certificateLogs, nil, logs)
	require.NoError(s.t, err)
	return s.encode(trusted)
}

// signed is a signature, and the certificate of the key that made it.
type signed struct{ signature, der, pem []byte }

func (s *Sigstore) sign(subject string, message []byte) signed {
	certificate, private, err := s.virtual.GenerateLeafCert(subject, Issuer)
	require.NoError(s.t, err)
	key, _ := private.(crypto.Signer)
	signature, err := crypto.SignMessage(key, rand.Reader, message, crypto.SHA256)
	require.NoError(s.t, err)
	return signed{signature, certificate.Raw, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Raw})}
}

// log returns an entry, and the log's promise to include it.
func (s *Sigstore) log(body string) (tlog.RekorPayload, []byte) {
	entry := tlog.RekorPayload{Body: base64.StdEncoding.EncodeToString([]byte(body)), IntegratedTime: time.Now().Unix(), LogIndex: 1, LogID: hex.EncodeToString(s.logID)}
	promise, err := s.virtual.RekorSignPayload(entry)
	require.NoError(s.t, err)
	return entry, promise
}

func (s *Sigstore) encode(value any) string {
	encoded, err := json.Marshal(value)
	require.NoError(s.t, err)
	return string(encoded)
}

// SignByTag stores with artifact a signature, in cosign 2's format, that names claimed.
func (s *Sigstore) SignByTag(artifact, claimed name.Digest, subject string) {
	document := fmt.Appendf(nil, `{"critical": {"image": {"docker-manifest-digest": %q}}}`, claimed.DigestStr())
	by := s.sign(subject, document)
	entry, promise := s.log(fmt.Sprintf(`{"apiVersion":"0.0.1","kind":"hashedrekord","spec":{"data":{"hash":{"algorithm":"sha256","value":"%x"}},"signature":{"content":%s,"publicKey":{"content":%s}}}}`,
		sha256.Sum256(document), s.encode(by.signature), s.encode(by.pem)))
	image, err := mutate.Append(empty.Image, mutate.Addendum{
		Layer: static.NewLayer(document, "application/vnd.dev.cosign.simplesigning.v1+json"),
		Annotations: map[string]string{
			"dev.cosignproject.cosign/signature": base64.StdEncoding.EncodeToString(by.signature),
			"dev.sigstore.cosign/certificate":    string(by.pem),
			"dev.sigstore.cosign/bundle":         fmt.Sprintf(`{"SignedEntryTimestamp": %s, "Payload": %s}`, s.encode(promise), s.encode(entry)),
		},
	})
	require.NoError(s.t, err)
	require.NoError(s.t, remote.Write(artifact.Context().Tag(strings.Replace(artifact.DigestStr(), ":", "-", 1)+".sig"), image))
}

// SignByBundle stores, as a referrer of artifact, a bundle that names claimed.
func (s *Sigstore) SignByBundle(artifact, claimed name.Digest, subject string) {
	const inToto, mediaType = "application/vnd.in-toto+json", "application/vnd.dev.sigstore.bundle+json;version=0.1"
	statement := fmt.Appendf(nil, `{"subject": [{"digest": {"sha256": %q}}]}`, strings.TrimPrefix(claimed.DigestStr(), "sha256:"))
	by := s.sign(subject, fmt.Appendf(nil, "DSSEv1 %d %s %d %s", len(inToto), inToto, len(statement), statement))
	envelope := fmt.Sprintf(`{"payload": %s, "payloadType": %q, "signatures": [{"sig": %s}]}`, s.encode(statement), inToto, s.encode(by.signature))
	entry, promise := s.log(fmt.Sprintf(`{"apiVersion":"0.0.1","kind":"dsse","spec":{"envelopeHash":{"algorithm":"sha256","value":"%x"},"payloadHash":{"algorithm":"sha256","value":"%x"},"signatures":[{"signature":%s,"verifier":%s}]}}`,
		sha256.Sum256([]byte(envelope)), sha256.Sum256(statement), s.encode(by.signature), s.encode(by.pem)))
	bundle := fmt.Appendf(nil, `{"mediaType": %q, "dsseEnvelope": %s, "verificationMaterial": {"x509CertificateChain": {"certificates": [{"rawBytes": %s}]},
		"tlogEntries": [{"logIndex": 1, "logId": {"keyId": %s}, "kindVersion": {"kind": "dsse", "version": "0.0.1"}, "integratedTime": %d,
		"inclusionPromise": {"signedEntryTimestamp": %s}, "canonicalizedBody": %q}]}}`,
		mediaType, envelope, s.encode(by.der), s.encode(s.logID), entry.IntegratedTime, s.encode(promise), entry.Body)

	image, err := mutate.AppendLayers(mutate.MediaType(empty.Image, types.OCIManifestSchema1), static.NewLayer(bundle, mediaType))
	require.NoError(s.t, err)
	descriptor, err := remote.Head(artifact)
	require.NoError(s.t, err)
	referrer, _ := mutate.Subject(image, *descriptor).(v1.Image)
	digest, err := referrer.Digest()
	require.NoError(s.t, err)
	require.NoError(s.t, remote.Write(artifact.Context().Digest(digest.String()), referrer))
}
