package cli

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/spf13/cobra"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/cmd/sluice/cli/internal/kube"
	"github.com/sluice-gitops/sluice/cmd/sluice/cli/internal/output"
	"github.com/sluice-gitops/sluice/internal/history/audit"
	"github.com/sluice-gitops/sluice/store"
)

var eventDigest = regexp.MustCompile(`^sha256:[0-9a-f]{64}$`)

type verifyOptions struct {
	record  recordFlags
	filters logFilters
	heads   []string
	cluster bool
	// gapsSince is as --gaps-since has it, and acceptedBefore the time that it names.
	gapsSince      string
	acceptedBefore time.Time
	owner          bus.Key
}

func newVerifyCommand() *cobra.Command {
	var options verifyOptions
	command := &cobra.Command{
		Use:   "verify",
		Short: "Find altered, missing or reordered events and payloads, in the log or a bundle",
		Long: `Verify checks that each event follows the one before, and that each payload
matches its digest. It exits with 1 if not, and works while serve is running.

A hash chain whose last events were removed or rewritten is still consistent. To
detect that, compare with a head from elsewhere: give --head or --cluster. Save
the lasting head that verify prints, because retention soon drops quiet runs.`,
		Example: `  sluice verify --cluster
  sluice verify --bundle march.sluice --signer signer.pub`,
		Args: cobra.NoArgs,
	}
	flags := command.Flags()
	options.record.register(flags, false)
	flags.StringVarP(&options.filters.owner, "kustomization", "k", "", "in a store, check only this Kustomization, as `[namespace/]name`")
	flags.StringArrayVar(&options.heads, "head", nil, "require an event with this `DIGEST`, such as a status.lastingHead; repeatable")
	flags.BoolVar(&options.cluster, "cluster", false, "require the status.chainHead of each Kustomization and HelmRelease in the cluster of $KUBECONFIG")
	flags.StringVar(&options.gapsSince, "gaps-since", "", "report only the gaps that serve has recorded from `TIME` on, such as after a restore that you know of")
	format := outputFlag(command, output.Text, output.JSON)
	command.RunE = func(command *cobra.Command, _ []string) error {
		if err := cmp.Or(options.record.check(flags), options.check()); err != nil {
			return err
		}
		c := newConsole(command)
		verify := options.verifyStore
		if options.record.bundle != "" {
			verify = func(ctx context.Context) (output.Verified, error) { return options.verifyBundle(ctx, c) }
		}
		outcome, err := verify(command.Context())
		outcome.Problems = slices.DeleteFunc(outcome.Problems, func(problem audit.Problem) bool {
			return problem.Kind == audit.Gap && problem.Time.Before(options.acceptedBefore)
		})
		if err == nil {
			err = c.Verification(outcome, *format)
		}
		if err == nil && len(outcome.Problems) > 0 {
			err = errReported
		}
		return err
	}
	return command
}

func (o *verifyOptions) check() (err error) {
	for _, head := range o.heads {
		if !eventDigest.MatchString(head) {
			return usagef("--head %s: want sha256: and 64 hex digits", head)
		}
	}
	if o.record.bundle != "" && o.filters.owner != "" {
		return usagef("--kustomization is for a store: a bundle is checked whole")
	}
	o.acceptedBefore, _, err = parseMoment(o.gapsSince, time.Now())
	if err != nil {
		return usagef("--gaps-since %s: %w", o.gapsSince, err)
	}
	o.owner, err = o.filters.ownerKey()
	return err
}

func (o *verifyOptions) verifyStore(ctx context.Context) (output.Verified, error) {
	opened, err := openAudited(ctx, &o.record.store)
	if err != nil {
		return output.Verified{}, err
	}
	defer opened.Bus.Close()
	report, err := opened.Verify(ctx, o.owner, o.readHeads)
	if err == nil && o.filters.owner != "" && len(report.Chains) == 0 {
		err = fmt.Errorf("the log has no events of the Kustomization %s", o.filters.owner)
	}
	return output.Verified{Report: report}, err
}

func (o *verifyOptions) verifyBundle(ctx context.Context, c *output.Console) (output.Verified, error) {
	reader, err := o.record.openBundle(c.Stderr)
	if err != nil {
		return output.Verified{}, err
	}
	defer reader.Close()
	heads, err := o.readHeads(ctx)
	if err != nil {
		return output.Verified{}, err
	}
	report, err := audit.VerifyBundle(ctx, reader, heads)
	described := &output.VerifiedBundle{BundleSummary: output.SummarizeBundle(reader.Manifest), Pinned: o.record.signer != ""}
	return output.Verified{Report: report, Bundle: described}, err
}

// readHeads returns the heads of --head and, with --cluster, those in the statuses of the selected objects.
func (o *verifyOptions) readHeads(ctx context.Context) (audit.Heads, error) {
	heads := audit.Heads{Any: o.heads, Of: map[bus.Key]string{}}
	if !o.cluster {
		return heads, nil
	}
	_, cluster, err := kube.Connect()
	if err != nil {
		return heads, err
	}
	for name, kind := range kube.ApplierKinds() {
		if cmp.Or(o.owner.Kind, name) != name {
			continue
		}
		var list unstructured.UnstructuredList
		list.SetGroupVersionKind(kind.GroupVersion().WithKind(name + "List"))
		err := cluster.List(ctx, &list, client.InNamespace(o.owner.Namespace))
		if name == helmv2.HelmReleaseKind && apimeta.IsNoMatchError(err) {
			continue // the cluster has no CRD for HelmReleases
		}
		if err != nil {
			return heads, fmt.Errorf("reading the heads from the cluster: %w", err)
		}
		for _, object := range list.Items {
			head, _, _ := unstructured.NestedString(object.Object, "status", "chainHead")
			if head != "" && cmp.Or(o.owner.Name, object.GetName()) == object.GetName() {
				heads.Of[runKeyOf(name, &object)] = head
			}
		}
	}
	return heads, nil
}

// runKeyOf names an object's runs in the log, which files those of a Fleet's member under its cluster.
func runKeyOf(kind string, object *unstructured.Unstructured) bus.Key {
	key := bus.Key{Cluster: store.LocalCluster, Kind: kind, Namespace: object.GetNamespace(), Name: object.GetName()}
	if cluster, isMember, _ := unstructured.NestedString(object.Object, "spec", "member", "cluster"); isMember {
		key.Cluster = key.Namespace + "/" + cluster
	}
	return key
}
