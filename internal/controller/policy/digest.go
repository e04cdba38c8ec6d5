package policy

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/fluxcd/pkg/apis/kustomize"
	"github.com/fluxcd/pkg/apis/meta"
	"k8s.io/apimachinery/pkg/types"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
)

// Settings are the fields of a spec that decide what a render does to a cluster, and that its objects do not show.
type Settings struct {
	KubeConfig         *meta.KubeConfigReference `json:"kubeConfig,omitempty"`
	ServiceAccountName string                    `json:"serviceAccountName,omitempty"`

	Prune  bool                     `json:"prune,omitempty"`
	Force  bool                     `json:"force,omitempty"`
	Ignore []kustomizev1.IgnoreRule `json:"ignore,omitempty"`
	// Patches has only the live ones.
	Patches []kustomize.Patch `json:"patches,omitempty"`

	ReleaseName      string          `json:"releaseName,omitempty"`
	TargetNamespace  string          `json:"targetNamespace,omitempty"`
	StorageNamespace string          `json:"storageNamespace,omitempty"`
	Install          *helmv2.Install `json:"install,omitempty"`
	Upgrade          *helmv2.Upgrade `json:"upgrade,omitempty"`
}

// SettingsOf returns those of a run's spec.
func SettingsOf(spec stages.Spec) Settings {
	if spec.Release != nil {
		release := spec.Release.Spec
		return Settings{
			KubeConfig: release.KubeConfig, ServiceAccountName: release.ServiceAccountName, ReleaseName: release.ReleaseName,
			TargetNamespace: release.TargetNamespace, StorageNamespace: release.StorageNamespace, Install: release.Install, Upgrade: release.Upgrade,
		}
	}
	k := spec.Kustomization
	settings := Settings{KubeConfig: k.KubeConfig, ServiceAccountName: k.ServiceAccountName, Prune: k.Prune, Force: k.Force, Ignore: k.Ignore}
	for _, patch := range k.Patches {
		if patch.Live {
			settings.Patches = append(settings.Patches, patch.Patch)
		}
	}
	return settings
}

// HasPlaceOf reports whether both lead to the same cluster and release, as the same user.
func (s Settings) HasPlaceOf(other Settings) bool {
	sameAccess := reflect.DeepEqual(s.KubeConfig, other.KubeConfig) && s.ServiceAccountName == other.ServiceAccountName
	return sameAccess && s.ReleaseName == other.ReleaseName && s.TargetNamespace == other.TargetNamespace && s.StorageNamespace == other.StorageNamespace
}

// Changes names the fields in which the settings differ from earlier ones. It gives no value, since a spec may hold a parent's secret.
func (s Settings) Changes(earlier Settings) (changes []api.Change) {
	// Both were read from JSON.
	before, _ := json.Marshal(earlier)
	after, _ := json.Marshal(s)
	was, _ := jsondoc.Document(before)
	is, _ := jsondoc.Document(after)
	for _, difference := range jsondoc.Diff(was, is) {
		changes = append(changes, api.Change{Field: "spec." + jsondoc.SplitPointer(difference.Field)[0]})
	}
	return slices.CompactFunc(changes, func(a, b api.Change) bool { return a.Field == b.Field })
}

// Digest identifies a render with its settings. The log's digests are keyed, so it gives no way to guess a secret.
func Digest(rendered *stages.Payloads, settings Settings) string {
	encoded, _ := json.Marshal(settings) // API types always encode
	return Combine(stages.ObjectsSlot.Digest(rendered), stages.LiveTextsSlot.Digest(rendered), string(encoded))
}

// DeletionDigest stands for the deletion of all that an object has applied.
func DeletionDigest(object types.UID) string { return Combine("deletion", string(object)) }

// Combine returns one digest for several parts.
func Combine(parts ...string) string {
	return fmt.Sprintf("%.16x", sha256.Sum256(fmt.Appendf(nil, "%q", parts)))
}
