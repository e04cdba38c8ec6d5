package bus

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"
)

// Attach connects to the process that hosts the data folder dir. Unlike [Visit],
// it fails if there is none, so a long stay keeps nobody out of the folder.
func Attach(ctx context.Context, dir string) (*Bus, error) {
	url, err := os.ReadFile(filepath.Join(dir, endpointFile))
	if err != nil {
		return nil, err
	}
	// A host that was killed leaves its endpoint, whose port may be another's by now.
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
