package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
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

// A backup in a folder is named for its time, so that the names sort by age.
const (
	backupNameLayout  = "sluice-20060102T150405Z.backup"
	backupNamePattern = "sluice-????????T??????Z.backup"
)

func newBackupCommand() *cobra.Command {
	var flags storeFlags
	var keep int
	command := &cobra.Command{
		Use:   "backup (FILE | --keep N DIR)",
		Short: "Write the log and its encrypted payloads to a new file, without the key",
		Example: `  sluice store backup sluice.backup --data-dir /var/lib/sluice
  sluice store backup --keep 7 /backups --data-dir /var/lib/sluice`,
		Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			path := args[0]
			if command.Flags().Changed("keep") {
				if keep < 1 {
					return usagef("--keep must be 1 or more")
				}
				if err := os.MkdirAll(args[0], 0o700); err != nil {
					return err
				}
				path = filepath.Join(args[0], time.Now().UTC().Format(backupNameLayout))
			}
			if _, err := os.Lstat(path); err == nil {
				return fmt.Errorf("%s exists already", path)
			}
			events, err := flags.visit(command.Context())
			if err != nil {
				return err
			}
			defer events.Close()
			contents, err := backUp(command.Context(), events, path)
			if err != nil {
				return fmt.Errorf("backing up to %s: %w", path, err)
			}
			printContents(command, "backed up", contents)
			if keep == 0 {
				return nil
			}
			return removeOldBackups(newConsole(command).Stdout, path, keep)
		},
	}
	flags.register(command.Flags())
	command.Flags().IntVar(&keep, "keep", 0, "write a file that is named for the time into DIR, and then delete all but the newest `N` such files there")
	return command
}

// removeOldBackups keeps the backup at path whatever the others are named, since the clock may have been wrong.
func removeOldBackups(out *output.Printer, path string, keep int) error {
	out.Linef("wrote %s", path)
	dir := filepath.Dir(path)
	names, err := fs.Glob(os.DirFS(dir), backupNamePattern)
	others := slices.DeleteFunc(names, func(name string) bool { return name == filepath.Base(path) })
	for _, name := range others[:max(len(others)-(keep-1), 0)] {
		if err := os.Remove(filepath.Join(dir, name)); err != nil {
			return err
		}
		out.Linef("deleted %s", filepath.Join(dir, name))
	}
	return errors.Join(err, out.Err())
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
