package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/cmd/sluice/cli/internal/output"
	"github.com/sluice-gitops/sluice/stages/kit/phrase"
	"github.com/sluice-gitops/sluice/store"
)

func newRotateKeyCommand() *cobra.Command {
	var flags storeFlags
	command := &cobra.Command{
		Use:   "rotate-key",
		Short: "Move all payloads to a new sealing key",
		Long: `Move all payloads from the old keys to the current sealing key.
First restart every serve with both keys: a process without the new key cannot read moved payloads.
If the data folder holds its own key, stop serve first. The command then creates the new key.
If the command is interrupted, run it again.`,
		Example: `  sluice store rotate-key --data-dir /var/lib/sluice
  sluice store rotate-key --nats nats://nats:4222 --key-file new.key --read-key-file old.key`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			events, err := flags.visit(command.Context())
			if err != nil {
				return err
			}
			defer events.Close()
			key, err := flags.key()
			if err != nil {
				return err
			}
			if flags.natsURL == "" && !events.Embedded() && store.HostLacksKey(flags.dataDir, key) {
				return fmt.Errorf("serve is running without the key %s, and could not read the payloads afterwards: stop it, or restart it with both keys first", key.ID)
			}
			if err := checkServersHave(command.Context(), events, key); err != nil {
				return err
			}
			if flags.keyFile != "" || flags.keySecret != "" || len(flags.readKeyFiles) > 0 {
				return rewrapStore(command, events, key)
			}
			return renewFolderKey(command, events, key, flags.dataDir)
		},
	}
	flags.register(command.Flags())
	return command
}

// checkServersHave returns an error if a serve that is connected with --nats lacks key.
func checkServersHave(ctx context.Context, events *bus.Bus, key store.Key) error {
	if events.Embedded() {
		return nil // this process hosts the store, so no serve does
	}
	lacking, err := store.ServersLacking(ctx, events, key, time.Now())
	if err != nil || len(lacking) == 0 {
		return err
	}
	return fmt.Errorf("serve is running without the key %s on %s, and could not read the payloads afterwards: "+
		"stop it, or restart it with both keys first; a killed process counts as running for %s",
		key.ID, output.Printable(strings.Join(lacking, ", ")), store.ServerTTL)
}

func renewFolderKey(command *cobra.Command, events *bus.Bus, key store.Key, dir string) error {
	if !events.Embedded() {
		return errors.New("the data folder is in use, and that process would not know a new key: stop it; " +
			"or restart it with --key-file NEW --read-key-file OLD, and then rotate with the same flags")
	}
	if _, err := store.OpenPayloads(command.Context(), events, key); err != nil {
		return err
	}
	key, err := store.RenewFolderKey(dir)
	if err != nil {
		return err
	}
	if err := rewrapStore(command, events, key); err != nil {
		return err
	}
	retired, err := store.RetireFolderKey(dir)
	if err == nil {
		command.PrintErrf("note: the old key is now %s; only earlier backups need it\n", output.Printable(retired))
	}
	return err
}

func rewrapStore(command *cobra.Command, events *bus.Bus, key store.Key) error {
	payloads, err := store.OpenPayloads(command.Context(), events, key)
	if errors.Is(err, store.ErrWrongKey) {
		return fmt.Errorf("%w; give the old key with --read-key-file, or as another entry of the Secret", err)
	}
	if err != nil {
		return err
	}
	rotation, err := payloads.Rewrap(command.Context())
	for _, name := range rotation.Damaged {
		command.PrintErrf("warning: %s is damaged, and was left as it is\n", output.Printable(name))
	}
	if err != nil {
		return fmt.Errorf("%w; keep both keys, and run this again", err)
	}
	fmt.Fprintf(command.OutOrStdout(), "moved %s to key %s\n", phrase.Count(rotation.Rewrapped, "envelope", "envelopes"), key.ID)
	return nil
}
