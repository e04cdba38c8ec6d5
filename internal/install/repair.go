package install

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Repair describes a CRD that had lost fields of Sluice's.
type Repair struct {
	CRD *apiextensionsv1.CustomResourceDefinition
	// Missing names the first version or field that the CRD lacked.
	Missing string
	// By is the field manager that wrote the CRD last.
	By string
}

// RepairCRD applies one CRD again if it lacks a field. It returns nil if the CRD is complete, missing or being deleted.
func RepairCRD(ctx context.Context, cluster client.Client, name string) (*Repair, error) {
	crd, err := embeddedCRD("crds/" + name + ".yaml")
	if err != nil {
		return nil, err
	}
	wanted, err := toTypedCRD(crd)
	if err != nil {
		return nil, err
	}
	installed, err := readInstalled(ctx, cluster, crd)
	if err != nil || installed.DeletionTimestamp != nil {
		return nil, client.IgnoreNotFound(err)
	}
	missing := firstMissing(wanted, installed)
	if missing == "" {
		return nil, nil
	}
	repair := &Repair{CRD: installed, Missing: missing, By: lastWriter(installed)}
	if err := install(ctx, cluster, crd); err != nil {
		return nil, fmt.Errorf("%s removed %s from the CRD %s, and putting it back failed (run 'sluice install'): %w", repair.By, missing, name, err)
	}
	return repair, nil
}

// Message says what happened, and what to do about it.
func (r *Repair) Message() string {
	return fmt.Sprintf("%s removed Sluice's fields by applying a CRD that lacks %s, and Sluice has put them back; stop it from applying this CRD", r.By, r.Missing)
}

// RepairOverwritten is [RepairCRD] for the start of a controller. It leaves a CRD to sluice install
// unless Sluice once installed it, and another tool has overwritten it since. A CRD that a Kustomization
// has applied is left too, since that is how a cluster goes back to Flux.
func RepairOverwritten(ctx context.Context, cluster client.Client, name string) (*Repair, error) {
	crd, err := embeddedCRD("crds/" + name + ".yaml")
	if err != nil {
		return nil, err
	}
	installed, err := readInstalled(ctx, cluster, crd)
	if err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	wasInstalled := slices.ContainsFunc(installed.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == fieldManager })
	if writer := lastWriter(installed); !wasInstalled || writer == fieldManager || writer == "kustomize-controller" {
		return nil, nil
	}
	return RepairCRD(ctx, cluster, name)
}

// lastWriter returns the field manager that owns the CRD's versions, which are one atomic list.
func lastWriter(crd *apiextensionsv1.CustomResourceDefinition) string {
	writer := "an unknown client"
	var latest time.Time
	for _, entry := range crd.ManagedFields {
		if entry.Time == nil || entry.FieldsV1 == nil {
			continue
		}
		fields, _ := entry.FieldsV1.MarshalJSON() // it returns the stored bytes
		if bytes.Contains(fields, []byte(`"f:versions"`)) && !entry.Time.Time.Before(latest) {
			writer = entry.Manager
			latest = entry.Time.Time
		}
	}
	return writer
}
