package kubeobj

import (
	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// HelmReleaseOf returns the HelmRelease that last wrote object, by its owner labels.
func HelmReleaseOf(object metav1.Object) (release types.NamespacedName, found bool) {
	group := helmv2.GroupVersion.Group
	release = types.NamespacedName{Namespace: object.GetLabels()[group+"/namespace"], Name: object.GetLabels()[group+"/name"]}
	return release, release.Namespace != "" && release.Name != ""
}
