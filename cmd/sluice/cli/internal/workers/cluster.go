package workers

import (
	"context"
	"fmt"
	"maps"
	"path"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/sluice-gitops/sluice/internal/remote/agent"
	"github.com/sluice-gitops/sluice/stages/apply"
	"github.com/sluice-gitops/sluice/stages/fetch"
	"github.com/sluice-gitops/sluice/stages/keys"
	"github.com/sluice-gitops/sluice/stages/kit/cloud"
	"github.com/sluice-gitops/sluice/stages/kit/target"
)

// Cluster is what the stages of serve and of an agent work with.
type Cluster struct {
	// Client reads Secrets and ServiceAccounts. A stage with [stages.SecretAccess] or more needs it.
	Client client.Reader
	// Targets and Agents reach the clusters that specs lead to. A stage with [stages.TargetAccess] needs them.
	Targets *target.Resolver
	Agents  *agent.Hub

	// Namespace is where Sluice itself runs.
	Namespace string
	// FluxSources says that Flux's source-controller reconciles the sources.
	FluxSources bool
	Apply       ApplyOptions
	SOPS        SOPSOptions
	SSH         fetch.SSHAlgorithms
	// Cloud may be nil, for stages that log in to no cloud.
	Cloud      *cloud.Logins
	Identities Identities
}

// Identities say as whom an object logs in to a cloud, for each purpose.
type Identities struct {
	Sources    cloud.Rule
	Decryption cloud.Rule
	KubeConfig cloud.Rule
}

// ApplyOptions are Flux's settings for server-side apply.
type ApplyOptions struct {
	// OverrideManagers are the field managers whose edits an apply undoes.
	OverrideManagers []string
	// EarlyKinds are applied before other objects.
	EarlyKinds []schema.GroupKind
}

// SOPSOptions say which keys the keys stage has besides those that a Kustomization names.
type SOPSOptions struct {
	// AgeSecret names a Secret in Sluice's namespace, for a spec.decryption with no secretRef.
	AgeSecret string
	// OwnIdentity allows the use of Vault and cloud KMS with the process's own credentials.
	OwnIdentity bool
	// VaultConfigMap names a ConfigMap in Sluice's namespace, with the Vault servers that take a ServiceAccount's token.
	VaultConfigMap string
}

func (c *Cluster) applyStage() *apply.Stage {
	return &apply.Stage{
		Targets:          c.Targets,
		Namespace:        c.Namespace,
		FluxSources:      c.FluxSources,
		OverrideManagers: c.Apply.OverrideManagers,
		EarlyKinds:       c.Apply.EarlyKinds,
	}
}

func (c *Cluster) secretData(ctx context.Context, namespace, name string) (map[string][]byte, error) {
	var secret corev1.Secret
	err := c.Client.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, &secret)
	return secret.Data, err
}

// pullSecrets returns the names of a ServiceAccount's image pull Secrets.
func (c *Cluster) pullSecrets(ctx context.Context, namespace, name string) ([]string, error) {
	var account corev1.ServiceAccount
	if err := c.Client.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, &account); err != nil {
		return nil, err
	}
	var names []string
	for _, secret := range account.ImagePullSecrets {
		names = append(names, secret.Name)
	}
	return names, nil
}

// keyring returns the data of the Secret that decryption names, or else the age keys of the default Secret.
func (c *Cluster) keyring(ctx context.Context, namespace string, decryption *kustomizev1.Decryption) (map[string][]byte, error) {
	if decryption.SecretRef != nil {
		return c.secretData(ctx, namespace, decryption.SecretRef.Name)
	}
	if c.SOPS.AgeSecret == "" {
		return nil, nil
	}
	data, err := c.secretData(ctx, c.Namespace, c.SOPS.AgeSecret)
	maps.DeleteFunc(data, func(name string, _ []byte) bool { return path.Ext(name) != keys.AgeSuffix })
	return data, err
}

func (c *Cluster) keysStage() *keys.Stage {
	identities := keys.Identities{Cloud: c.Cloud, Rule: c.Identities.Decryption}
	identities.Rule.OwnIdentity = c.SOPS.OwnIdentity
	if c.SOPS.VaultConfigMap != "" {
		identities.Vaults = c.vaults
	}
	return &keys.Stage{Keyring: c.keyring, Identity: identities.For}
}

func (c *Cluster) vaults(ctx context.Context) ([]kustomizev1.VaultInstance, error) {
	var configMap corev1.ConfigMap
	var config kustomizev1.VaultConfig
	err := c.Client.Get(ctx, client.ObjectKey{Namespace: c.Namespace, Name: c.SOPS.VaultConfigMap}, &configMap)
	if err == nil {
		err = yaml.Unmarshal([]byte(configMap.Data["config.yaml"]), &config)
	}
	if err != nil {
		return nil, fmt.Errorf("config.yaml of --sops-vault-configmap: %w", err)
	}
	return config.Instances, nil
}
