package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/cmd/sluice/cli/internal/kube"
	"github.com/sluice-gitops/sluice/store"
)

const (
	// sealingEntry is the entry of --key-secret that encrypts. The other entries only decrypt.
	sealingEntry     = "key"
	keySecretTimeout = 30 * time.Second
)

// key returns the sealing key. A data folder must be open already.
func (f *storeFlags) key() (store.Key, error) {
	key, err := f.sealingKey()
	if err != nil {
		return store.Key{}, err
	}
	for _, path := range f.readKeyFiles {
		other, err := store.ReadKey(path)
		if err != nil {
			return store.Key{}, err
		}
		key = key.AlsoReading(other)
	}
	return key, nil
}

func (f *storeFlags) sealingKey() (store.Key, error) {
	switch {
	case f.keyFile != "":
		return store.ReadKey(f.keyFile)
	case f.keySecret != "":
		return readKeySecret(f.keySecret)
	case f.natsURL != "":
		return store.Key{}, usagef("--nats needs --key-file or --key-secret; make a key with: head -c 32 /dev/urandom > sluice.key")
	}
	key, err := store.FolderKey(f.dataDir)
	if errors.Is(err, store.ErrNoKey) {
		err = fmt.Errorf("%w; put the store's key there, or give --key-file or --key-secret", err)
	}
	return key, err
}

// hostKey returns the sealing key for serve. It first creates one in a data folder that has no payloads yet.
func (f *storeFlags) hostKey(ctx context.Context, hosted *bus.Bus) (store.Key, error) {
	extent, err := hosted.Extent(ctx)
	if err == nil && extent.Payloads == 0 && f.keyFile == "" && f.keySecret == "" {
		_, err = store.MakeFolderKey(f.dataDir)
	}
	if err != nil {
		return store.Key{}, err
	}
	return f.key()
}

func readKeySecret(reference string) (store.Key, error) {
	namespace, name, _ := strings.Cut(reference, "/")
	if namespace == "" || name == "" || strings.Contains(name, "/") {
		return store.Key{}, usagef("--key-secret: want NAMESPACE/NAME, not %q", reference)
	}
	_, cluster, err := kube.Connect()
	if err != nil {
		return store.Key{}, fmt.Errorf("--key-secret: %w", err)
	}
	ctx, cancel := context.WithTimeout(context.Background(), keySecretTimeout)
	defer cancel()
	var secret corev1.Secret
	if err := cluster.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, &secret); err != nil {
		return store.Key{}, fmt.Errorf("reading the sealing key from the Secret %s: %w", reference, err)
	}
	keys := map[string]store.Key{}
	for entry, value := range secret.Data {
		keys[entry], err = store.NewKey(value)
		if err != nil {
			return store.Key{}, fmt.Errorf("entry %q of the Secret %s: %w", entry, reference, err)
		}
	}
	key, found := keys[sealingEntry]
	if !found {
		return store.Key{}, fmt.Errorf("the Secret %s has no entry %q", reference, sealingEntry)
	}
	for _, other := range keys {
		key = key.AlsoReading(other)
	}
	return key, nil
}
