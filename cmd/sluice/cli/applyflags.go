package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/sluice-gitops/sluice/cmd/sluice/cli/internal/workers"
)

// applyFlags are Flux's flags for server-side apply.
type applyFlags struct{ workers.ApplyOptions }

func (f *applyFlags) register(flags *pflag.FlagSet) {
	flags.StringArrayVar(&f.OverrideManagers, "override-manager", nil, "revert edits by the field manager `NAME`, as is done for kubectl's; repeatable")
	flags.Func("custom-apply-stage-kinds", "apply the kinds in `LIST`, such as rbac.authorization.k8s.io/Role, before other objects", f.addKinds)
}

func (f *applyFlags) addKinds(list string) error {
	for entry := range strings.SplitSeq(list, ",") {
		group, kind, qualified := strings.Cut(strings.TrimSpace(entry), "/")
		if !qualified {
			kind = group
			group = ""
		}
		if kind == "" || strings.Contains(kind, "/") {
			return fmt.Errorf("%q is neither group/Kind nor Kind", entry)
		}
		f.EarlyKinds = append(f.EarlyKinds, schema.GroupKind{Group: group, Kind: kind})
	}
	return nil
}
