package archive

import (
	"crypto/sha256"
	"encoding/binary"
	"io"
	"os"
	"strconv"
	"sync"

	"github.com/sluice-gitops/sluice/stages/kit/filetree"
)

// The bounds of a [segmentCache]. Once it passes one, it starts again.
const (
	maxCachedBytes    = 1 << 30
	maxCachedSegments = 1 << 16
)

// segmentCache keeps segments in an unnamed temporary file. The zero value is empty, and nil keeps nothing.
type segmentCache struct {
	mutex sync.Mutex
	// file is never closed, since a segment may be in use. The collector closes it after the last.
	file     *os.File
	size     int64
	segments map[[sha256.Size]byte]segment
}

// get returns the segment of files, and calls compress if it has none.
func (c *segmentCache) get(files []filetree.File, compress func() (segment, error)) (segment, error) {
	if c == nil {
		return compress()
	}
	listing := sha256.New()
	var line []byte
	for _, file := range files {
		line = append(binary.AppendUvarint(line[:0], uint64(len(file.Path))), file.Path...)
		line = strconv.AppendBool(append(line, file.Digest...), file.Executable)
		listing.Write(line)
	}
	key := [sha256.Size]byte(listing.Sum(nil))
	c.mutex.Lock()
	found, known := c.segments[key]
	c.mutex.Unlock()
	if known {
		return found, nil
	}
	made, err := compress()
	if err == nil {
		c.add(key, made)
	}
	return made, err
}

// add does nothing if the disk has no room.
func (c *segmentCache) add(key [sha256.Size]byte, made segment) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	size := made.compressed.Size()
	if c.file == nil || c.size+size > maxCachedBytes || len(c.segments) >= maxCachedSegments {
		file, err := os.CreateTemp("", "sluice-")
		if err != nil {
			return
		}
		_ = os.Remove(file.Name()) // only Windows refuses, and there the file stays
		c.file = file
		c.size = 0
		c.segments = map[[sha256.Size]byte]segment{}
	}
	if _, err := io.Copy(io.NewOffsetWriter(c.file, c.size), io.NewSectionReader(made.compressed, 0, size)); err != nil {
		return
	}
	made.compressed = io.NewSectionReader(c.file, c.size, size)
	c.segments[key] = made
	c.size += size
}
