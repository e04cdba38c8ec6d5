package cli

import (
	"slices"

	"github.com/spf13/pflag"

	"github.com/sluice-gitops/sluice/internal/schema"
)

// schemaFlags are those of a command that validates objects.
type schemaFlags struct {
	// validates is set once the flags are registered.
	validates bool
	folders   []string
}

func (f *schemaFlags) register(flags *pflag.FlagSet) {
	f.validates = true
	flags.StringArrayVar(&f.folders, "schemas", nil, "validate objects also with the CRDs in the folder `DIR`; repeatable")
}

// catalog returns nil for a command that does not validate. More has further folders of CRDs.
func (f *schemaFlags) catalog(kubeVersion string, more ...string) (*schema.Catalog, error) {
	if !f.validates {
		return nil, nil
	}
	catalog := schema.New(kubeVersion)
	for _, folder := range slices.Concat(more, f.folders) {
		crds, err := schema.ReadCRDs(folder)
		if err != nil {
			return nil, usagef("--schemas: %w", err)
		}
		catalog = catalog.With(crds)
	}
	return catalog, nil
}
