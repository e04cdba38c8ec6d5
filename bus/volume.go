package bus

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// One failed write stops a stream until the server starts again, and even a delete is a write. So the host of a data
// folder refuses writes before the volume is full. It also holds reserves, which it gives up if other files fill the volume.
const (
	reserveFile = "reserve"
	reserves    = 2
	// A reserve takes a sixteenth of the volume, up to maxReserve. JetStream needs that room to rewrite its blocks of 8 MiB.
	maxReserve    = 32 << 20
	reserveShares = 16
	// tendInterval is short, since JetStream also writes on its own.
	tendInterval = 100 * time.Millisecond
	// unknownSize stands for a size that sets no limit.
	unknownSize = 1 << 50
)

// volume is the file system of a data folder.
type volume struct {
	dir string
	// mutex guards held, which is how many reserves exist.
	mutex sync.Mutex
	held  int
}

// space is one measure of a volume, in bytes.
type space struct{ total, free int64 }

func (s space) reserve() int64 { return min(s.total/reserveShares, maxReserve) }

// room is what runs may still write. The rest is for retention, and for JetStream's own files.
func (s space) room() int64 { return s.free - s.reserve()/2 }

// needsReserve is true only well below the point at which runs are refused, so they cannot use up the reserves.
func (s space) needsReserve() bool { return s.free < s.reserve()/4 }

func (s space) canSpareReserve() bool { return s.free > 3*s.reserve() }

// openVolume gives up a reserve if the server could not start without.
func openVolume(dir string) *volume {
	v := &volume{dir: dir}
	for v.held < reserves {
		if _, err := os.Stat(v.reservePath(v.held)); err != nil {
			break
		}
		v.held++
	}
	_, _ = v.measure() // the server reports a folder that it cannot use
	return v
}

func (v *volume) reservePath(i int) string {
	return filepath.Join(v.dir, fmt.Sprintf("%s.%d", reserveFile, i+1))
}

func (v *volume) stat() (space, error) {
	var stats unix.Statfs_t
	if err := unix.Statfs(v.dir, &stats); err != nil {
		return space{}, fmt.Errorf("measuring the volume of %s: %w", v.dir, err)
	}
	if stats.Blocks == 0 { // some file systems tell no size
		return space{total: unknownSize, free: unknownSize}, nil
	}
	blockSize := uint64(stats.Bsize)
	return space{total: int64(stats.Blocks * blockSize), free: int64(stats.Bavail * blockSize)}, nil
}

// measure first gives up a reserve if the volume is full.
func (v *volume) measure() (space, error) {
	measured, err := v.stat()
	if err != nil || !measured.needsReserve() {
		return measured, err
	}
	v.mutex.Lock()
	defer v.mutex.Unlock()
	measured, err = v.stat()
	if err != nil || !measured.needsReserve() || v.held == 0 {
		return measured, err
	}
	v.held--
	_ = os.Remove(v.reservePath(v.held)) // someone may have removed it by hand
	return v.stat()
}

// tend gives up reserves and takes them back, until ctx ends.
func (v *volume) tend(ctx context.Context) {
	for sleep(ctx, tendInterval) == nil {
		v.takeReserves()
	}
}

func (v *volume) takeReserves() {
	for range reserves {
		measured, err := v.measure()
		if err != nil || !measured.canSpareReserve() {
			return
		}
		v.mutex.Lock()
		if v.held < reserves {
			allocate(v.reservePath(v.held), measured.reserve())
			v.held++
		}
		v.mutex.Unlock()
	}
}

// admit returns [ErrFull] if a run's write of some bytes would leave too little of the data folder's volume.
func (b *Bus) admit(bytes int) error { return b.admitWithin(bytes, space.room) }

// admitPack lets a pack use the room that is left for retention.
func (b *Bus) admitPack(bytes int) error {
	return b.admitWithin(bytes, func(s space) int64 { return s.free - s.reserve()/4 })
}

func (b *Bus) admitWithin(bytes int, room func(space) int64) error {
	if b.volume == nil {
		return nil
	}
	measured, err := b.volume.measure()
	if err != nil || int64(bytes) <= room(measured) {
		return nil // if the volume cannot be measured, the write will tell why
	}
	return b.recordRefusal(fmt.Errorf("%w (the data folder's volume has no room): if retention cannot make room, free some space on it", ErrFull))
}
