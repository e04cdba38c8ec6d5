package cli

import (
	"cmp"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/sluice-gitops/sluice/stages/apply"
	"github.com/sluice-gitops/sluice/stages/kit/target"
)

// applyFlags are Flux's flags for server-side apply.
type applyFlags struct {
	overrideManagers []string
	earlyKinds       []schema.GroupKind
}

func (f *applyFlags) register(flags *pflag.FlagSet) {
	flags.StringArrayVar(&f.overrideManagers, "override-manager", nil, "undo the edits of the field manager `NAME`, as those of kubectl; repeat it for more")
	flags.Func("custom-apply-stage-kinds", "apply the kinds in `LIST`, such as rbac.authorization.k8s.io/Role, before other objects", f.addKinds)
}

func (f *applyFlags) addKinds(list string) error {
	for entry := range strings.SplitSeq(list, ",") {
		group, kind, qualified := strings.Cut(strings.TrimSpace(entry), "/")
		if !qualified {
			group, kind = "", group
		}
		if kind == "" || strings.Contains(kind, "/") {
			return fmt.Errorf("%q is neither group/Kind nor Kind", entry)
		}
		f.earlyKinds = append(f.earlyKinds, schema.GroupKind{Group: group, Kind: kind})
	}
	return nil
}

func (f *applyFlags) stage(targets *target.Resolver) *apply.Stage {
	return &apply.Stage{Targets: targets, Namespace: runtimeNamespace(), OverrideManagers: f.overrideManagers, EarlyKinds: f.earlyKinds}
}

// runtimeNamespace is the one that Sluice itself runs in.
func runtimeNamespace() string { return cmp.Or(os.Getenv("RUNTIME_NAMESPACE"), "flux-system") }
