package server

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/store"
)

const (
	// registerInterval lets several renewals fail before the entry expires.
	registerInterval = store.ServerTTL / 6
	// deregisterTimeout keeps a shutdown short when NATS is down.
	deregisterTimeout = 2 * time.Second
)

// register keeps this process and its keys on the store's list of servers, until stop is called.
// A failure does not stop serve, which must also run on a full store.
func register(ctx context.Context, events *bus.Bus, key store.Key, logger *zap.Logger) (stop func()) {
	self := store.NewServer(key)
	renewing, cancel := context.WithCancel(ctx)
	renew := func() {
		if err := self.Register(renewing, events, time.Now()); err != nil && renewing.Err() == nil {
			logger.Warn("cannot tell the store which keys this process has", zap.Error(err))
		}
	}
	renew()
	done := make(chan struct{})
	go func() {
		defer close(done)
		for {
			select {
			case <-renewing.Done():
				return
			case <-time.After(registerInterval):
				renew()
			}
		}
	}()
	return func() {
		cancel()
		<-done
		leaving, cancel := context.WithTimeout(context.WithoutCancel(ctx), deregisterTimeout)
		defer cancel()
		_ = self.Deregister(leaving, events, time.Now()) // otherwise the entry expires
	}
}
