package bus

import (
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
)

const (
	// A frozen server keeps its connections open. These leave it within six seconds.
	pingInterval = 2 * time.Second
	pingsMissed  = 2
	writeTimeout = 5 * time.Second

	reconnectWait = 500 * time.Millisecond
)

// Option changes how [Connect] and [Dial] use outside servers.
type Option func(*settings)

type settings struct {
	access   Access
	replicas int
	wait     bool
	report   func(error)
}

// Access is what outside servers ask of a client. The files of TLS and
// CredsFile are read again for each new connection.
type Access struct {
	// CAFile replaces the system's roots. It and CertFile each make TLS a must.
	CAFile, CertFile, KeyFile string
	// CredsFile holds a user's JWT and seed.
	CredsFile      string
	User, Password string
}

// WithAccess sets the certificates and credentials.
func WithAccess(access Access) Option { return func(s *settings) { s.access = access } }

// WithReplicas sets the number of copies of the streams that are missing. With
// 0, the default, that is three on a cluster, and one on a lone server.
func WithReplicas(replicas int) Option { return func(s *settings) { s.replicas = replicas } }

// Waiting makes [Connect] wait for servers that are not up, as long as its context lasts.
func Waiting() Option { return func(s *settings) { s.wait = true } }

// Reporting has report told of trouble that the bus gets over by itself.
func Reporting(report func(error)) Option { return func(s *settings) { s.report = report } }

func newSettings(options []Option) settings {
	s := settings{report: func(error) {}}
	for _, option := range options {
		option(&s)
	}
	return s
}

// outside returns the client's options for servers that may come and go.
func (s settings) outside(weather *weather) []nats.Option {
	options := []nats.Option{
		nats.Name("sluice"), nats.MaxReconnects(-1), nats.ReconnectWait(reconnectWait), nats.IgnoreAuthErrorAbort(),
		nats.PingInterval(pingInterval), nats.MaxPingsOutstanding(pingsMissed),
		nats.FlusherTimeout(writeTimeout), nats.ReconnectOnFlusherError(),
		nats.DisconnectErrHandler(func(_ *nats.Conn, err error) {
			if err != nil { // nil after Close
				weather.noteTrouble()
				s.report(fmt.Errorf("lost the connection to NATS: %w", err))
			}
		}),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
			if errors.Is(err, nats.ErrPermissionViolation) {
				weather.noteRefusal(err)
			}
			s.report(err)
		}),
	}
	if s.access.CAFile != "" {
		options = append(options, naming(s.access.CAFile, nats.RootCAs(s.access.CAFile)))
	}
	if s.access.CertFile != "" {
		options = append(options, naming(s.access.CertFile+" and "+s.access.KeyFile, nats.ClientCert(s.access.CertFile, s.access.KeyFile)))
	}
	if s.access.CredsFile != "" {
		options = append(options, credentials(s.access.CredsFile))
	}
	if s.access.User != "" {
		options = append(options, nats.UserInfo(s.access.User, s.access.Password))
	}
	return options
}

// credentials checks the seed at once. The client would first read it in the middle of a handshake.
func credentials(file string) nats.Option {
	return naming(file, func(options *nats.Options) error {
		if err := nats.UserCredentials(file)(options); err != nil {
			return err
		}
		_, err := options.SignatureCB(nil)
		return err
	})
}

func naming(files string, option nats.Option) nats.Option {
	return func(options *nats.Options) error {
		if err := option(options); err != nil {
			return fmt.Errorf("%s: %w", files, err)
		}
		return nil
	}
}
