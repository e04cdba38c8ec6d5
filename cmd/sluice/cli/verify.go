package cli

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"strconv"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/spf13/cobra"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/cmd/sluice/cli/internal/kube"
	"github.com/sluice-gitops/sluice/internal/history/audit"
	"github.com/sluice-gitops/sluice/stages/kit/phrase"
	"github.com/sluice-gitops/sluice/store"
)

var eventDigest = regexp.MustCompile(`^sha256:[0-9a-f]{64}$`)

type verifyOptions struct {
	record  recordFlags
	filters logFilters
	heads   []string
	cluster bool
	owner   bus.Key
}

// verified is the output of sluice verify.
type verified struct {
	audit.Report
	Bundle *verifiedBundle `json:"bundle,omitempty"`
}

type verifiedBundle struct {
	bundleSummary
	// Pinned says that the signer is the one that --signer names.
	Pinned bool `json:"pinned"`
}

func newVerifyCommand() *cobra.Command {
	var options verifyOptions
	command := &cobra.Command{
		Use:   "verify",
		Short: "Find altered, missing or reordered events and payloads, in the log or a bundle",
		Long: `Verify checks that each event follows the one before, and that each payload is
what its digest names. It exits with 1 if not, and works while serve is running.

A chain whose end was cut off or rewritten is still a chain. That shows only
against a head from elsewhere: give --head or --cluster. To give --head later,
note the lasting head that verify prints: retention soon drops a quiet run's.`,
		Example: `  sluice verify --cluster
  sluice verify --bundle march.sluice --signer signer.pub`,
		Args: cobra.NoArgs,
	}
	flags := command.Flags()
	options.record.register(flags, false)
	flags.StringVarP(&options.filters.owner, "kustomization", "k", "", "in a store, check only this Kustomization, as `[namespace/]name`")
	flags.StringArrayVar(&options.heads, "head", nil, "require an event with this `DIGEST`, such as a status.lastingHead; repeatable")
	flags.BoolVar(&options.cluster, "cluster", false, "require the status.chainHead of each Kustomization and HelmRelease in the cluster of $KUBECONFIG")
	output := outputFlag(command, "text", "json")
	command.RunE = func(command *cobra.Command, _ []string) error {
		if err := cmp.Or(options.record.check(flags), options.check()); err != nil {
			return err
		}
		c, verify := newConsole(command), options.verifyStore
		if options.record.bundle != "" {
			verify = func(ctx context.Context) (verified, error) { return options.verifyBundle(ctx, c) }
		}
		outcome, err := verify(command.Context())
		if err == nil {
			err = c.verified(outcome, output.value)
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
	o.owner, err = o.filters.ownerKey()
	return err
}

func (o *verifyOptions) verifyStore(ctx context.Context) (verified, error) {
	opened, err := openAudited(ctx, &o.record.store)
	if err != nil {
		return verified{}, err
	}
	defer opened.Bus.Close()
	report, err := opened.Verify(ctx, o.owner, o.readHeads)
	if err == nil && o.filters.owner != "" && len(report.Chains) == 0 {
		err = fmt.Errorf("the log has no events of the Kustomization %s", o.filters.owner)
	}
	return verified{Report: report}, err
}

func (o *verifyOptions) verifyBundle(ctx context.Context, c *console) (verified, error) {
	reader, err := o.record.openBundle(c.stderr)
	if err != nil {
		return verified{}, err
	}
	defer reader.Close()
	heads, err := o.readHeads(ctx)
	if err != nil {
		return verified{}, err
	}
	report, err := audit.VerifyBundle(ctx, reader, heads)
	return verified{report, &verifiedBundle{summarizeBundle(reader.Manifest), o.record.signer != ""}}, err
}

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
		if err != nil && (name != helmv2.HelmReleaseKind || !apimeta.IsNoMatchError(err)) { // a cluster may have no HelmReleases
			return heads, fmt.Errorf("reading the heads from the cluster: %w", err)
		}
		for _, object := range list.Items {
			head, _, _ := unstructured.NestedString(object.Object, "status", "chainHead")
			if head != "" && cmp.Or(o.owner.Name, object.GetName()) == object.GetName() {
				heads.Of[bus.Key{Cluster: store.LocalCluster, Kind: name, Namespace: object.GetNamespace(), Name: object.GetName()}] = head
			}
		}
	}
	return heads, nil
}

func (c *console) verified(outcome verified, format string) error {
	if format == "json" {
		return c.stdout.json(outcome)
	}
	if outcome.Bundle != nil {
		if err := c.stdout.bundleRuns(outcome.Bundle.Runs); err != nil {
			return err
		}
	}
	rows := [][]string{{"CHAIN", "RUNS", "EVENTS", "VOUCHED", "LASTING HEAD"}}
	events, open, loose := 0, 0, 0
	for _, chain := range outcome.Chains {
		rows = append(rows, []string{chain.Object.String(), strconv.Itoa(chain.Runs), strconv.Itoa(chain.Events), strconv.Itoa(chain.Vouched), cmp.Or(chain.LastingHead, "-")})
		if events, loose = events+chain.Events, loose+chain.Loose; chain.Vouched == 0 {
			open++
		}
	}
	if err := writeColumns(c.stdout.out, append(rows, nil)); err != nil {
		return err
	}
	for _, problem := range outcome.Problems {
		c.stdout.problem(problem)
	}
	verdict := green("No problem")
	if len(outcome.Problems) > 0 {
		verdict = red(phrase.Count(len(outcome.Problems), "problem", "problems"))
	}
	c.stdout.line(verdict, plain(" in %s and %s.", phrase.Count(events, "event", "events"), phrase.Count(outcome.Payloads, "payload", "payloads")))
	switch {
	case outcome.Bundle != nil && outcome.Bundle.Pinned:
		c.stdout.line(plain("It was signed on %s by the key that you gave, %s.", clockTime(outcome.Bundle.Created), outcome.Bundle.Signer))
	case outcome.Bundle == nil && open > 0:
		c.stderr.line(cyan("note"), plain(": no head vouches for %s, so a cut or altered end would not show there; see --head and --cluster", phrase.Count(open, "chain", "chains")))
	}
	if loose > 0 {
		c.stderr.line(cyan("note"), plain(": no head can vouch for %s of quiet runs whose successors were dropped", phrase.Count(loose, "event", "events")))
	}
	return c.stdout.err
}

func (p *printer) problem(problem audit.Problem) {
	p.line(red(string(problem.Kind)), plain(": %s", problem.Message))
	if problem.Object != (bus.Key{}) {
		p.labelled("of", problem.Object.String())
	}
	p.labelled("run", problem.Run)
}
