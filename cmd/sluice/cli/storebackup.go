package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/google/renameio/v2"
	"github.com/spf13/cobra"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/cmd/sluice/cli/internal/output"
	"github.com/sluice-gitops/sluice/stages/kit/phrase"
	"github.com/sluice-gitops/sluice/store"
)

// If retention drops data during a backup, the backup waits and starts again.
const (
	backupAttempts = 6
	backupPause    = 5 * time.Second
)

func newBackupCommand() *cobra.Command {
	var flags storeFlags
	command := &cobra.Command{
		Use:     "backup FILE",
		Short:   "Write the log and its encrypted payloads to a new file, without the key",
		Example: "  sluice store backup sluice.backup --data-dir /var/lib/sluice",
		Args:    cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			if _, err := os.Lstat(args[0]); err == nil {
				return fmt.Errorf("%s exists already", args[0])
			}
			events, err := flags.visit(command.Context())
			if err != nil {
				return err
			}
			defer events.Close()
			contents, err := backUp(command.Context(), events, args[0])
			if err != nil {
				return fmt.Errorf("backing up to %s: %w", args[0], err)
			}
			printContents(command, "backed up", contents)
			return nil
		},
	}
	flags.register(command.Flags())
	return command
}

func backUp(ctx context.Context, events *bus.Bus, path string) (store.Contents, error) {
	for attempt := 1; ; attempt++ {
		contents, err := backUpOnce(ctx, events, path)
		if !errors.Is(err, store.ErrTrimmed) || attempt == backupAttempts {
			return contents, err
		}
		select {
		case <-ctx.Done():
			return contents, ctx.Err()
		case <-time.After(backupPause):
		}
	}
}

func backUpOnce(ctx context.Context, events *bus.Bus, path string) (store.Contents, error) {
	file, err := renameio.NewPendingFile(path, renameio.WithTempDir(filepath.Dir(path)), renameio.WithPermissions(0o600))
	if err != nil {
		return store.Contents{}, err
	}
	defer func() { _ = file.Cleanup() }()
	contents, err := store.Backup(ctx, events, file)
	if err != nil {
		return contents, err
	}
	return contents, file.CloseAtomicallyReplace()
}

func newRestoreCommand() *cobra.Command {
	var flags storeFlags
	command := &cobra.Command{
		Use:     "restore FILE",
		Short:   "Fill an empty store from a backup",
		Example: "  sluice store restore sluice.backup --data-dir /var/lib/sluice-new",
		Args:    cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			if err := flags.resolve(); err != nil {
				return err
			}
			contents, err := restoreBackup(command.Context(), &flags, args[0])
			if err != nil {
				return fmt.Errorf("restoring %s: %w", args[0], err)
			}
			printContents(command, "restored", contents)
			return nil
		},
	}
	flags.register(command.Flags())
	return command
}

func restoreBackup(ctx context.Context, flags *storeFlags, path string) (store.Contents, error) {
	file, err := os.Open(path)
	if err != nil {
		return store.Contents{}, err
	}
	defer file.Close()
	backup, err := store.OpenBackup(file)
	if err != nil {
		return store.Contents{}, err
	}
	events, err := flags.openExclusive(ctx)
	if err != nil {
		return store.Contents{}, err
	}
	defer events.Close()
	return backup.Contents, backup.Restore(ctx, events)
}

// openExclusive opens the store. It locks a data folder against all other processes.
func (f *storeFlags) openExclusive(ctx context.Context) (*bus.Bus, error) {
	if f.natsURL != "" {
		return f.connect(ctx)
	}
	return bus.Host(ctx, f.dataDir, bus.DefaultSyncInterval)
}

func printContents(command *cobra.Command, verb string, contents store.Contents) {
	fmt.Fprintf(command.OutOrStdout(), "%s %s and %s\n", verb, phrase.Count(contents.Events, "event", "events"), phrase.Count(contents.Payloads, "payload", "payloads"))
	if len(contents.Keys) > 0 {
		ids := strings.Join(slices.Sorted(maps.Keys(contents.Keys)), ", ")
		command.PrintErrf("note: the payloads are sealed with key %s, which a backup does not hold\n", output.Printable(ids))
	}
}
