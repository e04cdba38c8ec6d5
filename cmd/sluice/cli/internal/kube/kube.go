// Package kube finds the cluster that a command works with. Start at [Connect].
package kube

import (
	"cmp"
	"errors"
	"fmt"
	"os"

	authenticationv1 "k8s.io/api/authentication/v1"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/internal/controller"
)

// Connect finds the cluster as kubectl does, or else uses the pod's in-cluster configuration.
func Connect() (*rest.Config, client.Client, error) {
	config, err := kubeconfig().ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, nil, errors.New("no cluster is configured: set $KUBECONFIG to a kubeconfig file")
	}
	if err != nil {
		return nil, nil, fmt.Errorf("reading the kubeconfig: %w", err)
	}
	config.QPS = -1 // leave rate limiting to the API server's flow control
	cluster, err := client.New(config, client.Options{})
	return config, cluster, err
}

func kubeconfig() clientcmd.ClientConfig {
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(clientcmd.NewDefaultClientConfigLoadingRules(), &clientcmd.ConfigOverrides{})
}

// ContextNamespace returns the namespace that kubectl would use.
func ContextNamespace() string {
	namespace, _, _ := kubeconfig().Namespace() // Connect reports a bad kubeconfig
	return namespace
}

// ConnectAsUser returns a client that knows Sluice's kinds, and writes as the commands' field manager.
func ConnectAsUser() (client.WithWatch, error) {
	config, _, err := Connect()
	if err != nil {
		return nil, err
	}
	scheme, err := controller.NewScheme()
	if err == nil {
		err = authenticationv1.AddToScheme(scheme)
	}
	if err != nil {
		return nil, err
	}
	return client.NewWithWatch(config, client.Options{Scheme: scheme, FieldOwner: api.CommandFieldManager})
}

// RuntimeNamespace returns the namespace that Sluice itself runs in.
func RuntimeNamespace() string { return cmp.Or(os.Getenv("RUNTIME_NAMESPACE"), "flux-system") }

// ApplierKinds returns the kinds whose runs apply objects, by name.
func ApplierKinds() map[string]schema.GroupVersionKind {
	return map[string]schema.GroupVersionKind{
		kustomizev1.KustomizationKind: kustomizev1.GroupVersion.WithKind(kustomizev1.KustomizationKind),
		helmv2.HelmReleaseKind:        helmv2.GroupVersion.WithKind(helmv2.HelmReleaseKind),
	}
}
