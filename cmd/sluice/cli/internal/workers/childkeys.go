package workers

import (
	"context"
	"encoding/json"
	"errors"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/sluice-gitops/sluice/internal/remote/child"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/keys"
)

// tokenAnswer is the parent's answer to a [keys.TokenRequest].
type tokenAnswer struct {
	Token keys.Token `json:"token"`
	Error string     `json:"error,omitempty"`
}

// readKeyring returns the input of the keys stage, and the function that answers its requests for tokens.
func (e env) readKeyring(ctx context.Context, job *stages.Job) (childInput, func([]byte) ([]byte, error), error) {
	spec, err := stages.SpecSlot.Get(ctx, job.Payloads)
	if err != nil {
		return childInput{}, nil, err
	}
	identity, err := e.keys.IdentityOf(job.Namespace, spec.Kustomization.Decryption)
	if err != nil {
		return childInput{}, nil, err
	}
	entries, err := e.keys.Keyring(ctx, job.Namespace, spec.Kustomization.Decryption)
	if missing, ok := errors.AsType[*apierrors.StatusError](err); ok && apierrors.IsNotFound(err) {
		return childInput{NoKeyring: &missing.ErrStatus}, nil, nil
	}
	answer := func(encoded []byte) ([]byte, error) {
		var request keys.TokenRequest
		if err := json.Unmarshal(encoded, &request); err != nil {
			return nil, err
		}
		ctx, cancel := context.WithTimeout(ctx, spec.Kustomization.GetTimeout())
		defer cancel()
		token, err := identity.Token(ctx, request)
		if err != nil {
			return json.Marshal(tokenAnswer{Error: err.Error()})
		}
		return json.Marshal(tokenAnswer{Token: token})
	}
	if identity.Token == nil {
		answer = nil
	}
	return childInput{Keyring: entries, Identity: identity}, answer, err
}

// keysThrough returns the child's half of the keys stage.
func keysThrough(parent child.Parent, input childInput) *keys.Stage {
	identity := input.Identity
	identity.Token = func(_ context.Context, request keys.TokenRequest) (keys.Token, error) {
		question, _ := json.Marshal(request) // strings always encode
		encoded, err := parent.Ask(question)
		var answer tokenAnswer
		if err == nil {
			err = json.Unmarshal(encoded, &answer)
		}
		if answer.Error != "" {
			err = errors.New(answer.Error)
		}
		return answer.Token, err
	}
	return &keys.Stage{
		Identity: func(string, *kustomizev1.Decryption) (keys.Identity, error) { return identity, nil },
		Keyring: func(context.Context, string, *kustomizev1.Decryption) (map[string][]byte, error) {
			if input.NoKeyring != nil {
				return nil, &apierrors.StatusError{ErrStatus: *input.NoKeyring}
			}
			return input.Keyring, nil
		},
	}
}
