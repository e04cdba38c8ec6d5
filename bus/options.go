package bus

import (
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
)

const (
	// A frozen server keeps its connections open. With these settings the client leaves it within six seconds.
	pingInterval = 2 * time.Second
	pingsMissed  = 2
	writeTimeout = 5 * time.Second

	reconnectWait = 500 * time.Millisecond
)

// Option changes how [Connect] and [Dial] use external servers.
type Option func(*settings)

type settings struct {
	access   Access
	replicas int
	wait     bool
	report   func(error)
}

// Access is the credentials for external servers. The files are read again for each new connection.
type Access struct {
	// CAFile replaces the system's root certificates. Setting CAFile or CertFile requires TLS.
	CAFile, CertFile, KeyFile string
	// CredsFile holds a user's JWT and seed.
	CredsFile      string
	User, Password string
}

// WithAccess sets the certificates and credentials.
func WithAccess(access Access) Option { return func(s *settings) { s.access = access } }

// WithReplicas sets the number of replicas of the streams that Connect creates. The default, 0, means
// three on a cluster and one on a single server.
func WithReplicas(replicas int) Option { return func(s *settings) { s.replicas = replicas } }

// Waiting makes [Connect] wait for servers that are down, until its context ends.
func Waiting() Option { return func(s *settings) { s.wait = true } }

// Reporting calls report with each error that the bus recovers from by itself.
func Reporting(report func(error)) Option { return func(s *settings) { s.report = report } }

func newSettings(options []Option) settings {
	s := settings{report: func(error) {}}
	for _, option := range options {
		option(&s)
	}
	return s
}

// externalOptions returns the client's options for external servers, which may restart.
func (s settings) externalOptions(health *connHealth) []nats.Option {
	options := []nats.Option{
		nats.Name("sluice"), nats.MaxReconnects(-1), nats.ReconnectWait(reconnectWait), nats.IgnoreAuthErrorAbort(),
		nats.PingInterval(pingInterval), nats.MaxPingsOutstanding(pingsMissed),
		nats.FlusherTimeout(writeTimeout), nats.ReconnectOnFlusherError(),
		nats.DisconnectErrHandler(func(_ *nats.Conn, err error) {
			if err != nil { // nil after Close
				health.recordOutage()
				s.report(fmt.Errorf("lost the connection to NATS: %w", err))
			}
		}),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
			if errors.Is(err, nats.ErrPermissionViolation) {
				health.recordRefusal(err)
			}
			s.report(err)
		}),
	}
	if s.access.CAFile != "" {
		options = append(options, withFileNames(s.access.CAFile, nats.RootCAs(s.access.CAFile)))
	}
	if s.access.CertFile != "" {
		options = append(options, withFileNames(s.access.CertFile+" and "+s.access.KeyFile, nats.ClientCert(s.access.CertFile, s.access.KeyFile)))
	}
	if s.access.CredsFile != "" {
		options = append(options, credentials(s.access.CredsFile))
	}
	if s.access.User != "" {
		options = append(options, nats.UserInfo(s.access.User, s.access.Password))
	}
	return options
}

// credentials checks the seed at once. The client would first read it during a handshake.
func credentials(file string) nats.Option {
	return withFileNames(file, func(options *nats.Options) error {
		if err := nats.UserCredentials(file)(options); err != nil {
			return err
		}
		_, err := options.SignatureCB(nil)
		return err
	})
}

// withFileNames adds the names of files to the option's error.
func withFileNames(files string, option nats.Option) nats.Option {
	return func(options *nats.Options) error {
		if err := option(options); err != nil {
			return fmt.Errorf("%s: %w", files, err)
		}
		return nil
	}
}
