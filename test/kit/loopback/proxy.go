package loopback

import (
	"context"
	"errors"
	"io"
	"log"
	"net"
	"sync/atomic"

	"github.com/armon/go-socks5"
)

// Proxy is a SOCKS5 proxy that asks for a login, and leads only to loopback.
type Proxy struct {
	// URL has no credentials in it.
	URL string

	listener    net.Listener
	connections atomic.Int64
}

// StartProxy starts a proxy on a free port.
func StartProxy(username, password string) (*Proxy, error) {
	proxy := &Proxy{}
	server, err := socks5.New(&socks5.Config{
		Credentials: socks5.StaticCredentials{username: password},
		Logger:      log.New(io.Discard, "", 0),
		Dial:        proxy.dial,
	})
	if err != nil {
		return nil, err
	}
	proxy.listener, err = net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	proxy.URL = "socks5://" + proxy.listener.Addr().String()
	go func() { _ = server.Serve(proxy.listener) }() // it ends with the listener
	return proxy, nil
}

func (p *Proxy) dial(ctx context.Context, network, address string) (net.Conn, error) {
	if host, _, _ := net.SplitHostPort(address); !net.ParseIP(host).IsLoopback() {
		return nil, errors.New("not on loopback")
	}
	p.connections.Add(1)
	return new(net.Dialer).DialContext(ctx, network, address)
}

// Connections counts those that the proxy has let through.
func (p *Proxy) Connections() int { return int(p.connections.Load()) }

// Close stops the proxy.
func (p *Proxy) Close() { _ = p.listener.Close() }
