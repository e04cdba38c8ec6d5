package cosign_test

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/stages/internal/cosign"
	"github.com/sluice-gitops/sluice/test/kit/loopback"
	"github.com/sluice-gitops/sluice/test/kit/registry"
)

const inToto = "application/vnd.in-toto+json"

// signer is a private key, and the hash that it signs with. Ed25519 can do without one.
type signer struct {
	private crypto.Signer
	hash    crypto.Hash
}

func newECDSA(t *testing.T, curve elliptic.Curve, hash crypto.Hash) signer {
	private, err := ecdsa.GenerateKey(curve, rand.Reader)
	require.NoError(t, err)
	return signer{private, hash}
}

func (s signer) sign(t *testing.T, message []byte) []byte {
	signature, err := crypto.SignMessage(s.private, rand.Reader, message, s.hash)
	require.NoError(t, err)
	return signature
}

func (s signer) key(t *testing.T) cosign.Key {
	encoded, err := x509.MarshalPKIXPublicKey(s.private.Public())
	require.NoError(t, err)
	key, err := cosign.ParseKey("a.pub", pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: encoded}))
	require.NoError(t, err)
	return key
}

func verifyByKeys(artifact name.Digest, keys cosign.Keys) error {
	_, err := cosign.Verify(artifact, keys)
	return err
}

func startRegistry(t *testing.T, options registry.Options) *registry.Registry {
	server := registry.Start(options)
	t.Cleanup(server.Close)
	return server
}

// push returns a new artifact in the repository "app".
func push(t *testing.T, server *registry.Registry) name.Digest {
	image, err := random.Image(16, 1)
	require.NoError(t, err)
	digest, err := image.Digest()
	require.NoError(t, err)
	artifact, err := name.NewDigest(server.Admin + "/app@" + digest.String())
	require.NoError(t, err)
	require.NoError(t, remote.Write(artifact, image))
	return artifact
}

// attachTag stores, under the artifact's .sig tag, a signature that names subject.
func attachTag(t *testing.T, artifact, subject name.Digest, by signer) {
	payload := fmt.Appendf(nil, `{"critical": {"image": {"docker-manifest-digest": %q}}}`, subject.DigestStr())
	image, err := mutate.Append(empty.Image, mutate.Addendum{
		Layer:       static.NewLayer(payload, "application/vnd.dev.cosign.simplesigning.v1+json"),
		Annotations: map[string]string{"dev.cosignproject.cosign/signature": base64.StdEncoding.EncodeToString(by.sign(t, payload))},
	})
	require.NoError(t, err)
	require.NoError(t, remote.Write(artifact.Context().Tag(strings.Replace(artifact.DigestStr(), ":", "-", 1)+".sig"), image))
}

// attachBundle stores, as a referrer of the artifact, a bundle that names subject.
func attachBundle(t *testing.T, artifact, subject name.Digest, by signer) {
	statement := fmt.Appendf(nil, `{"subject": [{"digest": {"sha256": %q}}]}`, strings.TrimPrefix(subject.DigestStr(), "sha256:"))
	signature := by.sign(t, fmt.Appendf(nil, "DSSEv1 %d %s %d %s", len(inToto), inToto, len(statement), statement))
	bundle, err := json.Marshal(map[string]any{"mediaType": "application/vnd.dev.sigstore.bundle.v0.3+json", "dsseEnvelope": map[string]any{
		"payload": statement, "payloadType": inToto, "signatures": []map[string][]byte{{"sig": signature}},
	}})
	require.NoError(t, err)
	attachReferrer(t, artifact, bundle)
}

func attachReferrer(t *testing.T, artifact name.Digest, bundle []byte) {
	image, err := mutate.AppendLayers(mutate.MediaType(empty.Image, types.OCIManifestSchema1), static.NewLayer(bundle, "application/vnd.dev.sigstore.bundle.v0.3+json"))
	require.NoError(t, err)
	descriptor, err := remote.Head(artifact)
	require.NoError(t, err)
	referrer := mutate.Subject(image, *descriptor).(v1.Image)
	digest, err := referrer.Digest()
	require.NoError(t, err)
	require.NoError(t, remote.Write(artifact.Context().Digest(digest.String()), referrer))
}

func TestKindsOfKey(t *testing.T) {
	server := startRegistry(t, registry.Options{})
	rsaKey, err := rsa.GenerateKey(rand.Reader, 2048)
	require.NoError(t, err)
	_, edKey, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	for name, by := range map[string]signer{
		"P-256":              newECDSA(t, elliptic.P256(), crypto.SHA256),
		"P-384 with SHA-256": newECDSA(t, elliptic.P384(), crypto.SHA256),
		"P-384 with SHA-384": newECDSA(t, elliptic.P384(), crypto.SHA384),
		"P-521 with SHA-512": newECDSA(t, elliptic.P521(), crypto.SHA512),
		"RSA":                {rsaKey, crypto.SHA256},
		"Ed25519":            {edKey, 0},
		"Ed25519ph":          {edKey, crypto.SHA512},
	} {
		t.Run(name, func(t *testing.T) {
			artifact := push(t, server)
			attachTag(t, artifact, artifact, by)
			require.NoError(t, verifyByKeys(artifact, cosign.Keys{by.key(t)}))
		})
	}
}

func TestFormats(t *testing.T) {
	trusted := newECDSA(t, elliptic.P256(), crypto.SHA256)
	untrusted := newECDSA(t, elliptic.P256(), crypto.SHA256)
	keys := cosign.Keys{newECDSA(t, elliptic.P256(), crypto.SHA256).key(t), trusted.key(t)}
	for format, test := range map[string]struct {
		attach    func(*testing.T, name.Digest, name.Digest, signer)
		referrers bool
	}{
		"a tag":                              {attachTag, false},
		"a bundle":                           {attachBundle, true},
		"a bundle without the referrers API": {attachBundle, false},
	} {
		server := startRegistry(t, registry.Options{Referrers: test.referrers})
		t.Run(format+" counts only from a trusted key", func(t *testing.T) {
			artifact := push(t, server)
			require.ErrorIs(t, verifyByKeys(artifact, keys), cosign.ErrUnverified)
			attachReferrer(t, artifact, []byte("not JSON"))
			test.attach(t, artifact, artifact, untrusted)
			require.ErrorIs(t, verifyByKeys(artifact, keys), cosign.ErrUnverified)
			test.attach(t, artifact, artifact, trusted)
			require.NoError(t, verifyByKeys(artifact, keys))
			require.ErrorIs(t, verifyByKeys(artifact, nil), cosign.ErrUnverified)
		})
		t.Run(format+" for another artifact does not count", func(t *testing.T) {
			artifact := push(t, server)
			test.attach(t, artifact, push(t, server), trusted)
			require.ErrorIs(t, verifyByKeys(artifact, keys), cosign.ErrUnverified)
		})
	}
}

func TestRegistryErrors(t *testing.T) {
	server := startRegistry(t, registry.Options{})
	by := newECDSA(t, elliptic.P256(), crypto.SHA256)
	artifact := push(t, server)
	attachTag(t, artifact, artifact, by)
	// verify goes through a proxy that refuses the paths which contain part.
	verify := func(part string) error {
		backend := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: server.Admin})
		proxy := loopback.Serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if strings.Contains(r.URL.Path, part) {
				w.WriteHeader(http.StatusForbidden)
				return
			}
			backend.ServeHTTP(w, r)
		}), false, nil)
		defer proxy.Close()
		proxied, err := name.NewDigest(proxy.Address() + "/app@" + artifact.DigestStr())
		require.NoError(t, err)
		return verifyByKeys(proxied, cosign.Keys{by.key(t)})
	}
	require.NoError(t, verify("/referrers/"), "the tag is read without the referrers API")
	for _, part := range []string{"/manifests/", "/blobs/"} {
		err := verify(part)
		require.ErrorContains(t, err, "reading signatures", part)
		require.NotErrorIs(t, err, cosign.ErrUnverified, "a signature that cannot be read may be valid")
	}
}

func TestInvalidKeys(t *testing.T) {
	for message, text := range map[string][]byte{
		"it is no public key in PEM":                []byte("sesame"),
		"it holds a PRIVATE KEY, and no public key": pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: []byte("sesame")}),
	} {
		_, err := cosign.ParseKey("a.pub", text)
		require.EqualError(t, err, message)
	}
}
