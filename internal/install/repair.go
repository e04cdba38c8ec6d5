package install

import (
	"bytes"
	"context"
	"fmt"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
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
