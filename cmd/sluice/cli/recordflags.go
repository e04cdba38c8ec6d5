package cli

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"filippo.io/age"
	"github.com/spf13/pflag"

	"github.com/sluice-gitops/sluice/cmd/sluice/cli/internal/output"
	"github.com/sluice-gitops/sluice/internal/history"
	"github.com/sluice-gitops/sluice/internal/history/audit"
	"github.com/sluice-gitops/sluice/internal/history/bundle"
	"github.com/sluice-gitops/sluice/store"
)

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
	// ofStore and ofBundle are the flags that apply only to a store, and only to a bundle.
	ofStore, ofBundle *pflag.FlagSet
}

func (f *recordFlags) register(flags *pflag.FlagSet, withKey bool) {
	f.ofStore = pflag.NewFlagSet("store", pflag.ContinueOnError)
	f.ofBundle = pflag.NewFlagSet("bundle", pflag.ContinueOnError)
	f.store.register(f.ofStore)
	f.ofBundle.StringVar(&f.bundle, "bundle", "", "read the bundle `FILE` in place of a store")
	f.ofBundle.StringVar(&f.signer, "signer", "", "accept only a bundle that the Ed25519 public key in `FILE` has signed")
	if withKey {
		f.ofBundle.StringVar(&f.ageKey, "bundle-key", "", "open the bundle's sealed runs with the age identity in `FILE`")
	}
	flags.AddFlagSet(f.ofStore)
	flags.AddFlagSet(f.ofBundle)
}

// check refuses flags that do not go together, and any flag that is empty.
func (f *recordFlags) check(flags *pflag.FlagSet) error {
	return cmp.Or(refuseEmpty(flags), f.checkOwn(flags))
}

func (f *recordFlags) checkOwn(flags *pflag.FlagSet) (err error) {
	flags.Visit(func(flag *pflag.Flag) {
		switch {
		case f.bundle == "" && flag.Name == "bundle":
			err = usagef("--bundle is empty")
		case f.bundle != "" && f.ofStore.Lookup(flag.Name) != nil:
			err = usagef("give --bundle or --%s, not both", flag.Name)
		case f.bundle == "" && f.ofBundle.Lookup(flag.Name) != nil:
			err = usagef("--%s needs --bundle", flag.Name)
		}
	})
	return err
}

// openHistory opens the store with its key, or the bundle. The caller calls done.
func (f *recordFlags) openHistory(ctx context.Context, messages *output.Printer) (_ *history.History, done func(), err error) {
	if f.bundle == "" {
		opened, err := openAudited(ctx, &f.store)
		if err != nil {
			return nil, nil, err
		}
		return history.New(opened.Bus, opened.Content), opened.Bus.Close, nil
	}
	reader, err := f.openBundle(messages)
	if err != nil {
		return nil, nil, err
	}
	runs, err := reader.ReadRuns()
	if err != nil {
		reader.Close()
		return nil, nil, fmt.Errorf("bundle %s: %w", f.bundle, err)
	}
	past, closeIndex, err := history.OfBundle(ctx, runs, &skippingSealed{reader: reader, messages: messages})
	if err != nil {
		reader.Close()
		return nil, nil, err
	}
	return past, func() {
		closeIndex()
		reader.Close()
	}, nil
}

// skippingSealed has a sealed run count as lost, so that it does not hide the others. It says so once.
type skippingSealed struct {
	reader   *bundle.Reader
	messages *output.Printer
	once     sync.Once
}

func (s *skippingSealed) Get(ctx context.Context, digest string) ([]byte, error) {
	value, err := s.reader.Get(ctx, digest)
	if errors.Is(err, bundle.ErrSealed) {
		s.once.Do(func() { s.messages.Note("the bundle's sealed runs are left out", "give its key with --bundle-key") })
		err = sealedError{err}
	}
	return value, err
}

type sealedError struct{ error }

func (e sealedError) Unwrap() []error { return []error{e.error, store.ErrNoPayload} }

// openBundle opens the bundle, and warns if --signer is not given.
func (f *recordFlags) openBundle(messages *output.Printer) (reader *bundle.Reader, err error) {
	var options bundle.Options
	if f.signer != "" {
		options.Signer, err = parseFlagFile("signer", f.signer, bundle.ParseSigner)
		if err != nil {
			return nil, err
		}
	}
	if f.ageKey != "" {
		parse := func(text []byte) ([]age.Identity, error) { return age.ParseIdentities(bytes.NewReader(text)) }
		options.Identities, err = parseFlagFile("bundle-key", f.ageKey, parse)
		if err != nil {
			return nil, err
		}
	}
	reader, err = bundle.Open(f.bundle, options)
	if err == nil && f.signer == "" {
		messages.Warning("the signer is not pinned, so anyone could have made this bundle",
			"get the public key "+bundle.Fingerprint(reader.Signer)+" from its owner, and give it with --signer")
	}
	return reader, err
}
