package store

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/sluice-gitops/sluice/bus"
)

// ServerTTL is how long a process counts as running after its last [Server.Register].
const ServerTTL = time.Minute

// Server is a process that serves a store on external NATS. The store lists these, so that a rotation locks none out.
type Server struct {
	ID string `json:"id"`
	// Name tells a person which process this is.
	Name string `json:"name"`
	// Keys are the ids of the keys that the process reads with.
	Keys []string  `json:"keys"`
	Seen time.Time `json:"seen"`
}

// NewServer describes this process.
func NewServer(key Key) Server {
	host, _ := os.Hostname() // the name is only for messages
	server := Server{ID: rand.Text(), Name: fmt.Sprintf("%s (pid %d)", host, os.Getpid())}
	for _, reader := range key.ring() {
		server.Keys = append(server.Keys, reader.ID)
	}
	return server
}

// Register lists the process as running at now.
func (s Server) Register(ctx context.Context, b *bus.Bus, now time.Time) error {
	s.Seen = now
	return s.replaceEntry(ctx, b, now, s)
}

// Deregister takes the process off the list.
func (s Server) Deregister(ctx context.Context, b *bus.Bus, now time.Time) error {
	return s.replaceEntry(ctx, b, now)
}

// replaceEntry also drops the entries that have expired.
func (s Server) replaceEntry(ctx context.Context, b *bus.Bus, now time.Time, replacement ...Server) error {
	for {
		running, revision, err := readServers(ctx, b, now)
		if err != nil {
			return err
		}
		others := slices.DeleteFunc(running, func(other Server) bool { return other.ID == s.ID })
		encoded, err := json.Marshal(append(others, replacement...))
		if err != nil {
			return err
		}
		_, err = b.UpdatePayload(ctx, serversNotice, encoded, revision)
		if !errors.Is(err, bus.ErrConflict) {
			return err
		}
	}
}

// ServersLacking names the processes that run at now, and cannot read what key seals.
func ServersLacking(ctx context.Context, b *bus.Bus, key Key, now time.Time) (names []string, err error) {
	running, _, err := readServers(ctx, b, now)
	for _, server := range running {
		if !slices.Contains(server.Keys, key.ID) {
			names = append(names, server.Name)
		}
	}
	return names, err
}

func readServers(ctx context.Context, b *bus.Bus, now time.Time) (running []Server, revision uint64, err error) {
	notice, err := readNotice(ctx, b, serversNotice)
	if err != nil || notice.Sequence == 0 {
		return nil, 0, err
	}
	if err := json.Unmarshal(notice.Data, &running); err != nil {
		return nil, 0, fmt.Errorf("reading %s: %w", serversNotice, err)
	}
	return slices.DeleteFunc(running, func(server Server) bool { return now.Sub(server.Seen) > ServerTTL }), notice.Sequence, nil
}
