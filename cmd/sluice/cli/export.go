package cli

import (
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"filippo.io/age"
	"github.com/google/renameio/v2"
	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/sluice-gitops/sluice/cmd/sluice/cli/internal/output"
	"github.com/sluice-gitops/sluice/cmd/sluice/cli/internal/workers"
	"github.com/sluice-gitops/sluice/internal/history/audit"
	"github.com/sluice-gitops/sluice/internal/history/bundle"
	"github.com/sluice-gitops/sluice/internal/history/replay"
	"github.com/sluice-gitops/sluice/store"
)

type exportOptions struct {
	children      childFlags
	store         storeFlags
	filters       logFilters
	all, toHead   bool
	file, signing string
	recipientKeys []string
	format        *output.Format

	key        ed25519.PrivateKey
	recipients []*age.X25519Recipient
}

func newExportCommand() *cobra.Command {
	var options exportOptions
	command := &cobra.Command{
		Use:   "export [ID...] --to FILE --signing-key FILE",
		Short: "Write selected runs to a signed bundle that can be replayed anywhere",
		Long: `Export writes runs as a bundle: their events, the hash chain between them, and
everything that a replay reads. It prints what the bundle reveals.

Runs that touch a Secret, a secret variable or SOPS are sealed (encrypted) for
--recipient, or else for a new key that is written to FILE.key.`,
		Example: `  openssl genpkey -algorithm ed25519 -out signer.key
  sluice export 41 57 --to incident.sluice --signing-key signer.key
  sluice export -k flux-system/apps --since 2026-03 --until 2026-03 --to march.sluice --signing-key signer.key`,
	}
	flags := command.Flags()
	options.store.register(flags)
	options.children.register(flags)
	flags.StringVarP(&options.filters.owner, "kustomization", "k", "", "export the runs of this Kustomization, as `[namespace/]name`")
	flags.StringVar(&options.filters.since, "since", "", "export the runs that started from `TIME` on: a month (2026-03), a day, a time, or a duration ago (90m, 7d)")
	flags.StringVar(&options.filters.until, "until", "", "export the runs that started up to `TIME`; a month or a day is included whole")
	flags.BoolVar(&options.all, "all", false, "export every kept run")
	flags.BoolVar(&options.toHead, "to-head", false, "extend each chain to its newest event, so that it can be compared with status.chainHead")
	flags.StringVar(&options.file, "to", "", "write the bundle to `FILE`, which must not exist")
	flags.StringVar(&options.signing, "signing-key", "", "sign with the Ed25519 private key in `FILE`")
	flags.StringArrayVar(&options.recipientKeys, "recipient", nil, "seal for this age public `KEY`, in place of a new one; repeatable")
	options.format = outputFlag(command, output.Text, output.JSON)
	command.RunE = func(command *cobra.Command, ids []string) error {
		if err := refuseEmpty(flags); err != nil {
			return err
		}
		if err := options.check(ids); err != nil {
			return err
		}
		written, err := options.export(command.Context(), ids)
		if err != nil {
			return err
		}
		return newConsole(command).Export(written, *options.format)
	}
	return command
}

func (o *exportOptions) check(ids []string) (err error) {
	filtered := o.filters.owner+o.filters.since+o.filters.until != ""
	selections := slices.DeleteFunc([]bool{len(ids) > 0, filtered, o.all}, func(given bool) bool { return !given })
	switch {
	case len(selections) != 1:
		return usagef("choose the runs in one way: by ID, with --kustomization, --since and --until, or with --all")
	case o.file == "":
		return usagef("give --to FILE")
	case o.signing == "":
		return usagef("give --signing-key FILE; make one with: openssl genpkey -algorithm ed25519 -out signer.key")
	}
	if _, err := os.Lstat(o.file); err == nil {
		return usagef("--to %s: %w", o.file, os.ErrExist)
	}
	for _, key := range o.recipientKeys {
		recipient, err := age.ParseX25519Recipient(key)
		if err != nil {
			return usagef("--recipient: want an age public key, which starts with age1") // the error could quote a private key
		}
		o.recipients = append(o.recipients, recipient)
	}
	o.key, err = parseFlagFile("signing-key", o.signing, bundle.ParseSigningKey)
	return err
}

func (o *exportOptions) export(ctx context.Context, ids []string) (output.Exported, error) {
	opened, err := openAudited(ctx, &o.store)
	if err != nil {
		return output.Exported{}, err
	}
	defer opened.Bus.Close()
	runs, err := o.selectRuns(ctx, store.NewLog(opened.Bus), ids)
	if err != nil {
		return output.Exported{}, err
	}
	children, err := o.children.newPool(zap.NewNop())
	if err != nil {
		return output.Exported{}, err
	}
	defer children.Close()
	export, err := opened.Export(ctx, replay.New(opened.Content, workers.ForReplay(children)), runs, o.toHead)
	if err != nil {
		return output.Exported{}, err
	}
	written := output.Exported{File: o.file}
	if !export.NeedsKey() {
		o.recipients = nil
	} else if len(o.recipients) == 0 {
		written.KeyFile = o.file + ".key"
		if err := o.makeKey(written.KeyFile); err != nil {
			return written, fmt.Errorf("writing the bundle's key: %w", err)
		}
	}
	manifest, err := o.write(ctx, export)
	if err != nil && written.KeyFile != "" {
		err = errors.Join(err, os.Remove(written.KeyFile))
	}
	written.BundleSummary = output.SummarizeBundle(manifest)
	return written, err
}

func (o *exportOptions) selectRuns(ctx context.Context, log *store.Log, ids []string) (runs []store.Run, err error) {
	for _, id := range ids {
		run, err := log.Run(ctx, id)
		if err != nil {
			return nil, err
		}
		runs = append(runs, run)
	}
	if len(ids) > 0 {
		return runs, nil
	}
	owner, err := o.filters.ownerKey()
	if err != nil {
		return nil, err
	}
	since, until, err := o.filters.period(time.Now())
	if err != nil {
		return nil, err
	}
	for run, err := range audit.Runs(ctx, log, owner) {
		if err != nil {
			return nil, err
		}
		started := run.First().Time
		beforeEnd := until.IsZero() || started.Before(until)
		if !started.Before(since) && beforeEnd {
			runs = append(runs, run)
		}
	}
	if len(runs) == 0 {
		return nil, errors.New("no kept run matches, so no bundle was written")
	}
	return runs, nil
}

func (o *exportOptions) makeKey(path string) error {
	identity, err := age.GenerateX25519Identity()
	if err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	o.recipients = append(o.recipients, identity.Recipient())
	_, err = fmt.Fprintf(file, "# public key: %s\n%s\n", identity.Recipient(), identity)
	return errors.Join(err, file.Sync(), file.Close())
}

// write creates the bundle atomically.
func (o *exportOptions) write(ctx context.Context, export *audit.Export) (bundle.Manifest, error) {
	file, err := renameio.NewPendingFile(o.file)
	if err != nil {
		return bundle.Manifest{}, fmt.Errorf("writing %s: %w", o.file, err)
	}
	defer func() { _ = file.Cleanup() }()
	manifest, err := export.Write(ctx, file, o.key, o.recipients)
	if err == nil {
		err = file.CloseAtomicallyReplace()
	}
	if err != nil {
		return manifest, fmt.Errorf("writing %s: %w", o.file, err)
	}
	return manifest, nil
}
