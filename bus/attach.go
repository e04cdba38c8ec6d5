package bus

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"
)

// Attach connects to the process that hosts the data folder dir. Unlike [Visit], it never hosts the
// folder itself, so a long-running command cannot lock others out.
func Attach(ctx context.Context, dir string) (*Bus, error) {
	url, err := os.ReadFile(filepath.Join(dir, endpointFile))
	if err != nil {
		return nil, err
	}
	// A killed host leaves its endpoint file behind, and another process may have that port by now.
	lock := flock.New(filepath.Join(dir, lockFile))
	free, err := lock.TryLock()
	if err != nil {
		return nil, err
	}
	if free {
		_ = lock.Unlock()
		return nil, fmt.Errorf("no process hosts the data folder %s", dir)
	}
	return Connect(ctx, string(url))
}
