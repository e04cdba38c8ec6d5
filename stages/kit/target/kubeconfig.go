package target

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"

	"github.com/fluxcd/pkg/apis/meta"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const secretField = "spec.kubeConfig.secretRef"

func (r *Resolver) remote(ctx context.Context, namespace string, reference *meta.KubeConfigReference) (*cluster, error) {
	switch {
	case reference.SecretRef != nil:
		return r.fromSecret(ctx, namespace, reference.SecretRef)
	case reference.ConfigMapRef != nil:
		return r.fromConfigMap(ctx, namespace, reference.ConfigMapRef.Name)
	}
	return nil, fieldError("spec.kubeConfig", "it needs secretRef or configMapRef")
}

func (r *Resolver) fromSecret(ctx context.Context, namespace string, reference *meta.SecretKeyReference) (*cluster, error) {
	var secret corev1.Secret
	if err := r.read(ctx, secretField, client.ObjectKey{Namespace: namespace, Name: reference.Name}, &secret); err != nil {
		return nil, err
	}
	keys := defaultKeys()
	if reference.Key != "" {
		keys = []string{reference.Key}
	}
	for _, key := range keys {
		if content, found := secret.Data[key]; found {
			remote, err := r.cluster(namespace, content, func() (*rest.Config, error) { return parseKubeconfig(content) })
			if err != nil {
				return nil, fieldError(secretField, "the kubeconfig in Secret %s is refused: %v", secret.Name, err)
			}
			return remote, nil
		}
	}
	return nil, fieldError(secretField, "Secret %s has no key %s", secret.Name, strings.Join(keys, " or "))
}

// cluster returns the cluster that definition describes. Two namespaces never share a cluster, even with equal
// definitions, since the same names refer to different objects in each.
func (r *Resolver) cluster(namespace string, definition []byte, configure func() (*rest.Config, error)) (*cluster, error) {
	id := fmt.Sprintf("%s/%x", namespace, sha256.Sum256(definition))
	return cached(&r.mutex, r.clusters, id, func() (*cluster, error) {
		config, err := configure()
		if err != nil {
			return nil, err
		}
		return newCluster(id, config)
	})
}

func parseKubeconfig(content []byte) (*rest.Config, error) {
	file, err := clientcmd.Load(content)
	if err != nil {
		return nil, errors.New("it cannot be parsed") // the parser's error can quote a credential
	}
	if err := clientcmdapi.MinifyConfig(file); err != nil {
		return nil, err
	}
	// This comes before client-go's own validation, which opens the files.
	if faults := unsafeSettings(file); len(faults) > 0 {
		return nil, errors.New(strings.Join(faults, ", "))
	}
	return clientcmd.NewNonInteractiveClientConfig(*file, "", &clientcmd.ConfigOverrides{}, nil).ClientConfig()
}

// unsafeSettings lists the settings that would give a tenant the programs and files of Sluice's pod, or turn off
// TLS verification.
func unsafeSettings(file *clientcmdapi.Config) (faults []string) {
	const runs, reads = " runs a command", " reads a local file"
	check := func(set bool, fault string) {
		if set {
			faults = append(faults, fault)
		}
	}
	for _, user := range file.AuthInfos {
		check(user.Exec != nil, "exec"+runs)
		check(user.AuthProvider != nil, "auth-provider"+runs)
		check(user.TokenFile != "", "tokenFile"+reads)
		check(user.ClientCertificate != "", "client-certificate"+reads)
		check(user.ClientKey != "", "client-key"+reads)
	}
	for _, server := range file.Clusters {
		check(server.CertificateAuthority != "", "certificate-authority"+reads)
		check(server.InsecureSkipTLSVerify, "insecure-skip-tls-verify trusts any server")
	}
	return faults
}
