package cli

import (
	"cmp"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/sluice-gitops/sluice/cmd/sluice/cli/internal/server"
	"github.com/sluice-gitops/sluice/cmd/sluice/cli/internal/workers"
	"github.com/sluice-gitops/sluice/internal/controller/prune"
	"github.com/sluice-gitops/sluice/internal/fluxflags"
	"github.com/sluice-gitops/sluice/internal/history/retention"
	"github.com/sluice-gitops/sluice/stages"
)

// minLeaseDuration leaves room for a renewal, given that a Lease counts whole seconds.
const minLeaseDuration = 3 * time.Second

// fluxStorageAddress is where source-controller listens if it is only given --storage-adv-addr.
const fluxStorageAddress = ":9090"

// serveFlags are the flags of sluice serve.
type serveFlags struct {
	children childFlags
	// options receives the flags that need no conversion. serverOptions adds the others.
	options server.Options

	store       storeFlags
	plugins     pluginFlags
	retention   retentionFlags
	bound       boundFlags
	gates       fluxflags.Gates
	apply       applyFlags
	identities  identityFlags
	logLevel    logLevelFlag
	roles       []string
	selector    string
	deleteGuard bool

	flags *pflag.FlagSet
}

func (f *serveFlags) register(flags *pflag.FlagSet) {
	f.flags = flags
	f.store.registerHost(flags)
	f.plugins.register(flags)
	registerGates(flags, &f.gates)
	f.apply.register(flags)
	f.identities.register(flags)
	f.logLevel.register(flags)
	f.children.register(flags)
	f.registerController(flags)
	f.registerEndpoints(flags)
	registerForeignFlags(flags)

	options := &f.options
	flags.StringSliceVar(&f.roles, "stages", nil,
		"run only the roles in `LIST`: "+strings.Join(workers.AllRoles(nil), ", ")+", or a plug-in's name; "+workers.ControllerRole+" is the controller (default: all)")
	flags.IntVar(&options.Concurrent, "concurrent", 0, "let each stage but health work on at most `N` objects of one kind at once (default: as many as cores and memory allow)")
	flags.StringSliceVar(&options.SSH.KeyExchanges, "ssh-kex-algos", nil, "use only the key exchanges in `LIST` for Git over SSH")
	flags.StringSliceVar(&options.SSH.HostKeys, "ssh-hostkey-algos", nil, "accept only the host key algorithms in `LIST` for Git over SSH")
	flags.DurationVar(&options.LeaseDuration, "leader-election-lease-duration", 15*time.Second, "with --nats, how long a standby controller waits before it takes over from a leader that has stopped responding")
	flags.StringVar(&options.Targets.DefaultServiceAccount, "default-service-account", "", "impersonate the ServiceAccount `NAME`, in the object's namespace, for a Kustomization or HelmRelease that names none")
	flags.StringVar(&options.SOPS.AgeSecret, "sops-age-secret", "", "if spec.decryption has no secretRef, decrypt with the age keys of the Secret `NAME` in Sluice's namespace")
	flags.StringVar(&options.SOPS.VaultConfigMap, "sops-vault-configmap", "", "log in with a ServiceAccount's token to the Vault servers that the ConfigMap `NAME` in Sluice's namespace lists")
	flags.BoolVar(&options.SOPS.OwnIdentity, "sops-own-identity", false, "let every Kustomization use Vault and cloud KMS with this process's own credentials")

	f.retention.register(flags, retention.Policy{Age: retention.DefaultAge, Runs: retention.DefaultRuns})
	f.bound.register(flags)
	flags.DurationVar(&options.Retention.TrimInterval, "trim-interval", 10*time.Minute, "how often old and quiet runs are dropped")
	flags.DurationVar(&options.Retention.CollectInterval, "collect-interval", day, "how often unused payloads are dropped, which reads the whole log")
}

func (f *serveFlags) registerController(flags *pflag.FlagSet) {
	options := &f.options.Controller
	flags.BoolVar(&options.Scope.FluxSources, "flux-sources", false, "leave the sources to Flux's source-controller, and download its artifacts")
	flags.BoolVar(&options.Scope.Helm, "helm", false, "reconcile HelmReleases too, in place of Flux's helm-controller")
	flags.StringVar(&f.selector, "watch-label-selector", "", "reconcile only the objects that match `SELECTOR`")
	flags.BoolVar(&options.StrictPatches, "strict", false, "fail every run in which a patch matches nothing")
	flags.BoolVar(&options.NoCrossNamespaceRefs, "no-cross-namespace-refs", false, "refuse a Kustomization or HelmRelease whose source is in another namespace")
	flags.BoolVar(&options.NoRemoteBases, "no-remote-bases", false, "refuse kustomize's remote bases and files by URL")
	flags.BoolVar(&f.deleteGuard, "delete-guard", true, "hold large or destructive deletions until they are approved; false prunes as Flux does")
	flags.IntVar(&options.Guard.Share, "delete-guard-share", prune.DefaultPolicy().Share, "hold a run's deletions if they exceed `PERCENT` of a large inventory")
	flags.IntVar(&options.Guard.Large, "delete-guard-large", prune.DefaultPolicy().Large, "count an inventory as large if it has `N` or more objects")
}

func (f *serveFlags) registerEndpoints(flags *pflag.FlagSet) {
	endpoints := &f.options.Endpoints
	flags.StringVar(&endpoints.Listen, "listen", "", "serve the web page, /healthz, /readyz and /metrics at `ADDR`, such as 127.0.0.1:9440")
	flags.BoolVar(&endpoints.RequireToken, "require-token", false, "make the web page ask for a Kubernetes token on loopback too; use this behind a proxy")
	flags.StringVar(&endpoints.Storage, "storage-addr", "", "serve the sources' artifacts at `ADDR`, such as :9090")
	flags.StringVar(&endpoints.StorageAdvertised, "storage-adv-addr", "", "write `HOST` into the artifacts' URLs, in place of --storage-addr, which then defaults to "+fluxStorageAddress)
	flags.StringVar(&endpoints.Webhook, "webhook-addr", "", "receive push webhooks at `ADDR`, such as :9292")
	flags.StringVar(&endpoints.Events, "events-addr", "", "also post Events to the notification-controller at `URL`")
}

// serverOptions validates the flags, and returns the options that they describe.
func (f *serveFlags) serverOptions() (server.Options, error) {
	plugins, err := f.plugins.load()
	if err != nil {
		return server.Options{}, err
	}
	roles, err := f.chosenRoles(plugins.Names())
	if err != nil {
		return server.Options{}, err
	}
	selector, err := labels.Parse(f.selector)
	if err != nil {
		return server.Options{}, usagef("--watch-label-selector: %w", err)
	}
	options := f.options
	options.Identities, err = f.identities.rules(f.gates, options.Targets.DefaultServiceAccount)
	if err != nil {
		return server.Options{}, err
	}
	options.Targets.DefaultKubeConfigAccount = options.Identities.KubeConfig.DefaultAccount
	options.Plugins = plugins
	options.Roles = roles
	options.LeaderElection = f.store.natsURL != ""
	if options.Endpoints.StorageAdvertised != "" {
		options.Endpoints.Storage = cmp.Or(options.Endpoints.Storage, fluxStorageAddress)
	}
	options.Apply = f.apply.ApplyOptions
	options.Retention.Policy = f.retention.policy()
	options.Retention.Bound = f.bound.bound()
	options.Targets.WorkloadIdentity = f.gates.WorkloadIdentity
	options.Controller.Scope.Selector = selector
	options.Controller.Guard.Off = !f.deleteGuard
	options.Controller.LenientVariables = f.gates.LenientVariables
	options.Controller.HelmGates = f.gates.Helm
	options.Controller.AdditiveReadyExpr = f.gates.AdditiveReadyExpr
	return options, cmp.Or(f.plugins.checkAvailable(plugins, roles), checkLimits(options), f.retention.check(), f.bound.check(), checkEndpoints(options))
}

func (f *serveFlags) chosenRoles(plugins []stages.Name) (workers.Roles, error) {
	all := workers.AllRoles(plugins)
	if !f.flags.Changed("stages") {
		return all, nil
	}
	if len(f.roles) == 0 {
		return nil, usagef("--stages is empty")
	}
	for _, role := range f.roles {
		if !slices.Contains(all, role) {
			return nil, usagef("--stages: %q is none of %s", role, strings.Join(all, ", "))
		}
	}
	return f.roles, nil
}

func checkLimits(options server.Options) error {
	guard := options.Controller.Guard
	switch {
	case options.LeaseDuration < minLeaseDuration:
		return usagef("--leader-election-lease-duration must be %s or more", minLeaseDuration)
	case options.Retention.TrimInterval <= 0 || options.Retention.CollectInterval <= 0:
		return usagef("--trim-interval and --collect-interval must be positive")
	case options.Concurrent < 0:
		return usagef("--concurrent must not be negative")
	case guard.Share < 0 || guard.Share > 100:
		return usagef("--delete-guard-share must be from 0 to 100, not %d", guard.Share)
	case guard.Large < 1:
		return usagef("--delete-guard-large must be 1 or more")
	}
	return nil
}

func checkEndpoints(options server.Options) error {
	endpoints := options.Endpoints
	needsController := cmp.Or(endpoints.Storage, endpoints.Webhook, endpoints.Events) != ""
	switch {
	case endpoints.Events != "" && !server.IsHTTP(endpoints.Events):
		return usagef("--events-addr must be an http:// or https:// URL")
	case endpoints.Storage != "" && options.Controller.Scope.FluxSources:
		return usagef("--storage-addr has nothing to serve with --flux-sources")
	case needsController && !options.Roles.Has(workers.ControllerRole):
		return usagef("--storage-addr, --webhook-addr and --events-addr need %s in --stages", workers.ControllerRole)
	}
	return nil
}

// logLevelFlag is --log-level, of serve and agent.
type logLevelFlag struct{ name string }

func (f *logLevelFlag) register(flags *pflag.FlagSet) {
	flags.StringVar(&f.name, "log-level", "info", "log at `LEVEL` and above: debug, info, warn or error")
}

func (f *logLevelFlag) logger(out io.Writer) (*zap.Logger, error) {
	name := f.name
	if name == "trace" { // Flux's lowest level
		name = "debug"
	}
	level, err := zapcore.ParseLevel(name)
	if err != nil {
		return nil, usagef("--log-level: %q is none of debug, info, warn, error", f.name)
	}
	return server.NewLogger(out, level), nil
}
