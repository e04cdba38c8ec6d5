package cli

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/pflag"

	"github.com/sluice-gitops/sluice/bus"
)

// passwordVariable holds the password of --nats-user. It is not a flag, because any user can read a process's flags.
const passwordVariable = "SLUICE_NATS_PASSWORD"

// natsFlags say how to authenticate to the servers of --nats.
type natsFlags struct {
	access       bus.Access
	passwordFile string

	flags *pflag.FlagSet
}

func (f *natsFlags) register(flags *pflag.FlagSet) {
	f.flags = flags
	flags.StringVar(&f.access.CAFile, "nats-ca-file", "", "use TLS for NATS, and trust only the certificates in `FILE`")
	flags.StringVar(&f.access.CertFile, "nats-cert-file", "", "authenticate to NATS with the client certificate in `FILE`")
	flags.StringVar(&f.access.KeyFile, "nats-key-file", "", "read the client certificate's private key from `FILE`")
	flags.StringVar(&f.access.CredsFile, "nats-creds-file", "", "log in to NATS with the JWT and seed in `FILE`")
	flags.StringVar(&f.access.User, "nats-user", "", "log in to NATS as `NAME`, with --nats-password-file or $"+passwordVariable)
	flags.StringVar(&f.passwordFile, "nats-password-file", "", "read the password of --nats-user from `FILE`")
}

// check refuses flags that would be ignored, or would quietly weaken the connection to url.
func (f *natsFlags) check(url string) (err error) {
	f.flags.Visit(func(flag *pflag.Flag) {
		switch {
		case !strings.HasPrefix(flag.Name, "nats-"):
		case url == "":
			err = usagef("--%s needs --nats URL", flag.Name)
		case flag.Value.String() == "":
			err = usagef("--%s is empty", flag.Name)
		}
	})
	switch {
	case err != nil:
		return err
	case (f.access.CertFile == "") != (f.access.KeyFile == ""):
		return usagef("give --nats-cert-file and --nats-key-file together")
	case f.access.User != "" && f.access.CredsFile != "":
		return usagef("give --nats-user or --nats-creds-file, not both")
	case f.access.User != "" && strings.Contains(url, "@"):
		return usagef("give credentials in --nats or with --nats-user, not both")
	case f.access.User == "" && f.passwordFile != "":
		return usagef("--nats-password-file needs --nats-user")
	}
	return nil
}

// option returns the credentials, with the password read from its file or variable.
func (f *natsFlags) option() (bus.Option, error) {
	access := f.access
	switch {
	case f.passwordFile != "":
		content, err := os.ReadFile(f.passwordFile)
		if err != nil {
			return nil, fmt.Errorf("--nats-password-file: %w", err)
		}
		access.Password = strings.TrimRight(string(content), "\r\n")
		if access.Password == "" {
			return nil, fmt.Errorf("--nats-password-file: %s is empty", f.passwordFile)
		}
	case access.User != "":
		access.Password = os.Getenv(passwordVariable)
		if access.Password == "" {
			return nil, usagef("--nats-user needs --nats-password-file or $%s", passwordVariable)
		}
	}
	return bus.WithAccess(access), nil
}

// badURLAsUsageError makes a malformed --nats a usage error, and returns any other error unchanged.
func badURLAsUsageError(err error) error {
	if errors.Is(err, bus.ErrBadURL) {
		return usagef("--nats: %w", err)
	}
	return err
}
