// Package webhook lets a Git server or a registry ask for a fetch at once.
//
// A source opts in by naming a Secret of its own namespace. A caller who cannot
// sign with that Secret learns nothing, not even whether the source exists.
package webhook

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/fluxcd/pkg/apis/meta"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
)

const (
	secretAnnotation = "sluice.gitops/webhook-secret"
	// tokenKey is where Flux's Receivers keep theirs, so one Secret serves both.
	tokenKey = "token"

	// maxBody is the most that GitHub sends. It is hashed as it arrives, and never held.
	maxBody = 25 << 20
	// refusalTime hides how far a refused request got.
	refusalTime = 500 * time.Millisecond
)

type receiver struct {
	sources client.Client
	secrets client.Reader
}

// Handler serves POST /hook/{kind}/{namespace}/{name}. sources should read from a cache.
func Handler(sources client.Client, secrets client.Reader) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("POST /hook/{kind}/{namespace}/{name}", receiver{sources, secrets})
	return mux
}

func (h receiver) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	ctx := r.Context()
	earliestRefusal := time.After(refusalTime)
	source, token, refusal := h.find(ctx, r.PathValue("kind"), client.ObjectKey{Namespace: r.PathValue("namespace"), Name: r.PathValue("name")})
	mac := hmac.New(sha256.New, token)
	if _, err := io.Copy(mac, http.MaxBytesReader(w, r.Body, maxBody)); err != nil {
		<-earliestRefusal
		http.Error(w, fmt.Sprintf("the body is cut short, or over %d MiB", maxBody>>20), http.StatusRequestEntityTooLarge)
		return
	}
	isAuthentic := hmac.Equal(mac.Sum(nil), signature(r.Header)) || hasToken(r.Header, token)
	if !isAuthentic && refusal == nil {
		refusal = errors.New("the signature is missing or wrong")
	}
	if refusal != nil {
		log.FromContext(ctx).Info("refused a webhook", "path", r.URL.Path, "why", refusal.Error())
		<-earliestRefusal
		http.Error(w, "no source accepts this signature", http.StatusUnauthorized)
		return
	}
	if err := h.request(ctx, source); err != nil {
		log.FromContext(ctx).Error(err, "cannot request a fetch", "path", r.URL.Path)
		http.Error(w, "cannot request a fetch", http.StatusServiceUnavailable)
		return
	}
	w.WriteHeader(http.StatusAccepted)
}

func (h receiver) find(ctx context.Context, kind string, name client.ObjectKey) (source client.Object, token []byte, err error) {
	kinds := sourcespec.Kinds()
	i := slices.IndexFunc(kinds, func(known sourcespec.Kind) bool { return !known.External && strings.EqualFold(known.Name, kind) })
	if i < 0 {
		return nil, nil, errors.New("the path names no kind of source that Sluice fetches")
	}
	source = kinds[i].New()
	if err := h.sources.Get(ctx, name, source); err != nil {
		return nil, nil, err
	}
	secretName := source.GetAnnotations()[secretAnnotation]
	if secretName == "" {
		return nil, nil, errors.New("the source has no annotation " + secretAnnotation)
	}
	var secret corev1.Secret
	if err := h.secrets.Get(ctx, client.ObjectKey{Namespace: source.GetNamespace(), Name: secretName}, &secret); err != nil {
		return nil, nil, err
	}
	token = secret.Data[tokenKey]
	if len(token) == 0 {
		return nil, nil, fmt.Errorf("the Secret %s has no %s", secretName, tokenKey)
	}
	return source, token, nil
}

// signature returns the HMAC-SHA256 that a request claims, or nil.
func signature(header http.Header) []byte {
	for _, name := range []string{"X-Hub-Signature-256", "X-Gitea-Signature", "X-Hub-Signature", "X-Signature"} {
		if claimed, err := hex.DecodeString(strings.TrimPrefix(header.Get(name), "sha256=")); err == nil && len(claimed) > 0 {
			return claimed
		}
	}
	return nil
}

// hasToken is for GitLab, which sends the token itself. The hashes hide the token's length.
func hasToken(header http.Header, token []byte) bool {
	claimed := sha256.Sum256([]byte(header.Get("X-Gitlab-Token")))
	wanted := sha256.Sum256(token)
	return hmac.Equal(claimed[:], wanted[:])
}

// request asks as flux reconcile does, so it reaches whichever controller keeps the source.
func (h receiver) request(ctx context.Context, source client.Object) error {
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, meta.ReconcileRequestAnnotation, time.Now().Format(time.RFC3339Nano))
	return h.sources.Patch(ctx, source, client.RawPatch(types.MergePatchType, patch))
}
