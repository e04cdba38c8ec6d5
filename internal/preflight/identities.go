package preflight

import (
	"cmp"
	"context"

	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
)

// A cloud gives its identities only to pods, so preflight can only say which ones serve will need.

const onlyInPod = ", which only a pod has"

// cloudLoginOf returns the provider whose identity a source logs in with, or "", and the ServiceAccount that the source names.
func cloudLoginOf(input sourcespec.Source) (provider, account string) {
	switch {
	case input.Git != nil && input.Git.Spec.Provider != sourcev1.GitProviderGitHub:
		provider = input.Git.Spec.Provider
		account = input.Git.Spec.ServiceAccountName
	case input.OCI != nil && input.OCI.Spec.SecretRef == nil:
		provider = input.OCI.Spec.Provider
		account = input.OCI.Spec.ServiceAccountName
	case input.Bucket != nil && input.Bucket.Spec.SecretRef == nil:
		provider = input.Bucket.Spec.Provider
		account = input.Bucket.Spec.ServiceAccountName
	case input.Chart != nil && input.Chart.Repository != nil:
		if spec := input.Chart.Repository.Spec; spec.Type == sourcev1.HelmRepositoryTypeOCI && spec.SecretRef == nil {
			provider = spec.Provider
		}
	}
	if provider == sourcev1.GenericOCIProvider {
		return "", ""
	}
	return provider, account
}

// checkCloudLogin reports a source that needs an identity, and the checks of its spec that its fetch would have made.
func (s *sources) checkCloudLogin(view sourcespec.View, provider, account string) {
	if view.Input.Chart == nil {
		account = cmp.Or(account, s.settings.Get(sourceAccountFlag))
	}
	s.addIdentity(refOf(view), sourceRole, "Sluice's own fetch was not tried out: it logs in to "+provider, account)
	if verifier := verifierOf(view.Input); verifier != "" && verifier != "cosign" {
		s.addFailure(refOf(view), view.Object, "Sluice does not support spec.verify.provider "+verifier, "")
	}
}

func verifierOf(input sourcespec.Source) string {
	switch {
	case input.OCI != nil && input.OCI.Spec.Verify != nil:
		return input.OCI.Spec.Verify.Provider
	case input.Chart != nil && input.Chart.Spec.Verify != nil:
		return input.Chart.Spec.Verify.Provider
	}
	return ""
}

// addIdentity reports what was not checked for want of a ServiceAccount's identity or, with no account, of a controller's.
func (c *checker) addIdentity(ref controller.Ref, role, what, account string) {
	if account != "" {
		c.add(Item{Level: Unchecked, Object: ref.String(), Message: what + " as the ServiceAccount " + account + onlyInPod})
		return
	}
	c.locked(func() { c.needs.ownIdentity[role] = true })
	c.add(Item{Level: Unchecked, Object: ref.String(), Message: what + " with the identity of " + role + onlyInPod})
}

// checkClusterLogin reports a spec.kubeConfig.configMapRef, whose tokens preflight does not ask for.
func (c *checker) checkClusterLogin(ctx context.Context, self controller.Applier, role, configMap string) {
	var settings corev1.ConfigMap
	if err := c.client().Get(ctx, client.ObjectKey{Namespace: self.Ref.Namespace, Name: configMap}, &settings); err != nil {
		c.add(Item{Level: Unchecked, Object: self.Ref.String(), Message: "spec.kubeConfig.configMapRef: " + err.Error()})
		return
	}
	provider := settings.Data[meta.KubeConfigKeyProvider]
	account := cmp.Or(settings.Data[meta.KubeConfigKeyServiceAccountName], c.settings.Get(kubeConfigAccountFlag))
	if provider == "generic" && account == "" {
		c.addFailure(self.Ref, self.Object, "spec.kubeConfig.configMapRef has the provider generic and no serviceAccountName, and Sluice sends its own token nowhere",
			"name a ServiceAccount in the ConfigMap "+configMap)
		return
	}
	if account == "" {
		c.locked(func() { c.needs.ownForCluster = true })
	}
	c.addIdentity(self.Ref, role, "it was not compared: its cluster needs a login to "+provider, account)
}
