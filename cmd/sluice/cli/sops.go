package cli

import (
	"context"
	"maps"
	"os"
	"path"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/engine"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/keys"
)

// keysConcurrency is above the core count, since the stage waits for key services.
const keysConcurrency = 8

// sopsFlags say which keys serve has beyond those that a Kustomization names.
type sopsFlags struct {
	ageSecret   string
	ownIdentity bool
}

func (f *sopsFlags) register(flags *pflag.FlagSet) {
	flags.StringVar(&f.ageSecret, "sops-age-secret", "", "decrypt with the age keys of the Secret `NAME` in Sluice's namespace where spec.decryption has no secretRef")
	flags.BoolVar(&f.ownIdentity, "sops-own-identity", false, "let every Kustomization use Vault and cloud KMS with this process' own credentials")
}

func (f *sopsFlags) worker(live client.Reader) engine.Worker {
	keyring := func(ctx context.Context, namespace string, decryption *kustomizev1.Decryption) (_ map[string][]byte, err error) {
		var secret corev1.Secret
		switch {
		case decryption.SecretRef != nil:
			err = live.Get(ctx, client.ObjectKey{Namespace: namespace, Name: decryption.SecretRef.Name}, &secret)
		case f.ageSecret != "":
			err = live.Get(ctx, client.ObjectKey{Namespace: runtimeNamespace(), Name: f.ageSecret}, &secret)
			maps.DeleteFunc(secret.Data, func(name string, _ []byte) bool { return path.Ext(name) != keys.AgeSuffix })
		}
		return secret.Data, err
	}
	return engine.Worker{Name: stages.Keys, Stage: &keys.Stage{Keyring: keyring, OwnIdentity: f.ownIdentity}, Concurrency: keysConcurrency}
}

// ageKeyWorker decrypts a checkout with the age identities in files, and asks no key service.
func ageKeyWorker(files []string) (engine.Worker, error) {
	entries := map[string][]byte{}
	for _, file := range files {
		content, err := os.ReadFile(file)
		if err != nil {
			return engine.Worker{}, usagef("--age-key-file: %w", err)
		}
		entries[file+keys.AgeSuffix] = content
	}
	keyring := func(context.Context, string, *kustomizev1.Decryption) (map[string][]byte, error) { return entries, nil }
	return engine.Worker{Name: stages.Keys, Stage: &keys.Stage{Keyring: keyring}, Concurrency: keysConcurrency}, nil
}
