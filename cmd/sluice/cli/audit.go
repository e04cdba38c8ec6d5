package cli

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"slices"

	"filippo.io/age"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/sluice-gitops/sluice/internal/history/audit"
	"github.com/sluice-gitops/sluice/internal/history/bundle"
	"github.com/sluice-gitops/sluice/store"
)

// maxNamedFile bounds a key or a Kustomization that a flag names.
const maxNamedFile = 16 << 20

func auditCommands() []*cobra.Command {
	return []*cobra.Command{newReplayCommand(), newExportCommand(), newVerifyCommand()}
}

// openAudited opens a store with its key. The caller closes its Bus.
func openAudited(ctx context.Context, flags *storeFlags) (audit.Store, error) {
	events, err := flags.visit(ctx)
	if err != nil {
		return audit.Store{}, err
	}
	opened := audit.Store{Bus: events}
	key, err := flags.key()
	if err == nil {
		opened.Content, err = store.OpenPayloads(ctx, events, key)
	}
	if err != nil {
		events.Close()
	}
	return opened, err
}

// recordFlags name a store, or else a bundle.
type recordFlags struct {
	store                  storeFlags
	bundle, signer, ageKey string
	// ofStore and ofBundle are the flags that go with only one of them.
	ofStore, ofBundle *pflag.FlagSet
}

func (f *recordFlags) register(flags *pflag.FlagSet, unseals bool) {
	f.ofStore, f.ofBundle = pflag.NewFlagSet("store", pflag.ContinueOnError), pflag.NewFlagSet("bundle", pflag.ContinueOnError)
	f.store.register(f.ofStore)
	f.ofBundle.StringVar(&f.bundle, "bundle", "", "read the bundle `FILE` in place of a store")
	f.ofBundle.StringVar(&f.signer, "signer", "", "accept only a bundle that the Ed25519 public key in `FILE` has signed")
	if unseals {
		f.ofBundle.StringVar(&f.ageKey, "bundle-key", "", "open the bundle's sealed runs with the age identity in `FILE`")
	}
	flags.AddFlagSet(f.ofStore)
	flags.AddFlagSet(f.ofBundle)
}

// check refuses flags that do not go together.
func (f *recordFlags) check(flags *pflag.FlagSet) (err error) {
	flags.Visit(func(flag *pflag.Flag) {
		switch {
		case f.bundle != "" && f.ofStore.Lookup(flag.Name) != nil:
			err = usagef("give --bundle or --%s, not both", flag.Name)
		case f.bundle == "" && f.ofBundle.Lookup(flag.Name) != nil:
			err = usagef("--%s needs --bundle", flag.Name)
		}
	})
	return cmp.Or(refuseEmpty(flags), err)
}

// refuseEmpty keeps an unset shell variable from turning a check off.
func refuseEmpty(flags *pflag.FlagSet) (err error) {
	flags.Visit(func(flag *pflag.Flag) {
		if list, isList := flag.Value.(pflag.SliceValue); flag.Value.String() == "" || isList && slices.Contains(list.GetSlice(), "") {
			err = usagef("--%s is empty", flag.Name)
		}
	})
	return err
}

// openBundle says so if nothing vouches for the signer.
func (f *recordFlags) openBundle(messages *printer) (reader *bundle.Reader, err error) {
	var options bundle.Options
	if f.signer != "" {
		if options.Signer, err = parseFlagFile("signer", f.signer, bundle.ParseSigner); err != nil {
			return nil, err
		}
	}
	if f.ageKey != "" {
		parse := func(text []byte) ([]age.Identity, error) { return age.ParseIdentities(bytes.NewReader(text)) }
		if options.Identities, err = parseFlagFile("bundle-key", f.ageKey, parse); err != nil {
			return nil, err
		}
	}
	if reader, err = bundle.Open(f.bundle, options); err == nil && f.signer == "" {
		messages.line(yellow("warning"), bold(": the signer is not pinned, so anyone could have made this bundle"))
		messages.labelled("fix", "get the public key "+bundle.Fingerprint(reader.Signer)+" from its owner, and give it with --signer")
	}
	return reader, err
}

// parseFlagFile parses the file that a flag names.
func parseFlagFile[T any](flag, path string, parse func([]byte) (T, error)) (value T, err error) {
	file, err := os.Open(path)
	if err != nil {
		return value, usagef("--%s: %w", flag, err)
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, maxNamedFile+1))
	if len(content) > maxNamedFile {
		err = fmt.Errorf("it is over the limit of %d MiB", maxNamedFile>>20)
	}
	if err == nil {
		value, err = parse(content)
	}
	if err != nil {
		return value, usagef("--%s %s: %w", flag, path, err)
	}
	return value, nil
}
