package helmrelease

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/helmspec"
	"github.com/sluice-gitops/sluice/stages/kit/target"
)

// unadoptedTimeout bounds the look into a cluster that may not answer.
const unadoptedTimeout = 5 * time.Second

// reportFormerUnadopted is [reportUnadopted] for the release that the last run asked for, if the spec asks for another now.
func reportFormerUnadopted(ctx context.Context, env *controller.Env, release *api.HelmRelease, last *controller.Run) error {
	if last.Owner.UID != release.UID || last.Owner.Generation == release.Generation {
		return nil
	}
	spec, _, err := controller.Payload(ctx, last, stages.SpecSlot)
	if err != nil || spec.Release == nil {
		return err
	}
	former := release.DeepCopy()
	former.Spec.HelmReleaseSpec = spec.Release.Spec
	installed, _ := helmspec.InstalledIdentity(release)
	if wanted := helmspec.DesiredIdentity(former); wanted != installed && wanted != helmspec.DesiredIdentity(release) {
		reportUnadopted(ctx, env, former)
	}
	return nil
}

// reportUnadopted says so if a HelmRelease leaves the release that it asks for with no owner. That happens
// if it never got as far as adopting the release. A cluster that cannot be asked must not hold it up.
func reportUnadopted(ctx context.Context, env *controller.Env, release *api.HelmRelease) {
	ctx, cancel := context.WithTimeout(ctx, unadoptedTimeout)
	defer cancel()
	wanted := helmspec.DesiredIdentity(release)
	if !isInstalled(ctx, env, release, wanted) {
		return
	}
	var all api.HelmReleaseList
	err := env.Live.List(ctx, &all)
	asksForIt := func(other api.HelmRelease) bool {
		sameCluster := target.ClusterOf(other.Namespace, other.Spec.KubeConfig) == target.ClusterOf(release.Namespace, release.Spec.KubeConfig)
		return !controller.IsDeleted(&other) && sameCluster && helmspec.DesiredIdentity(&other) == wanted
	}
	if err == nil && slices.ContainsFunc(all.Items, asksForIt) {
		return
	}
	message := fmt.Sprintf("%s never adopted the Helm release %s/%s, so that release stays in place with no HelmRelease. To remove it: helm uninstall %[3]s -n %[4]s",
		controller.ApplierOf(release).Ref, wanted.Namespace, wanted.Name, wanted.StorageNamespace)
	env.Options.Events.Event(release, corev1.EventTypeWarning, api.LeftInPlaceReason, message)
}

// isInstalled reads the labels of Helm's records, as the release's user.
func isInstalled(ctx context.Context, env *controller.Env, release *api.HelmRelease, wanted helmspec.Identity) bool {
	cluster, err := env.Options.Targets.ForRelease(ctx, release.Namespace, &release.Spec.HelmReleaseSpec)
	if err != nil {
		return false
	}
	records := &metav1.PartialObjectMetadataList{}
	records.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("SecretList"))
	err = cluster.Client.List(ctx, records, client.InNamespace(wanted.StorageNamespace), client.MatchingLabels{"owner": "helm", "name": wanted.Name})
	newest := 0
	installed := false
	for _, record := range records.Items {
		if version, _ := strconv.Atoi(record.Labels["version"]); version > newest {
			newest = version
			installed = record.Labels["status"] != "uninstalled"
		}
	}
	return err == nil && installed
}
