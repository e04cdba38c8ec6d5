package bus

import (
	"os"

	"golang.org/x/sys/unix"
)

// allocate gives a file blocks, if its file system can. The file's length stays 0, so a copy of the folder takes no more room.
func allocate(path string, size int64) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return
	}
	defer file.Close()
	_ = unix.Fallocate(int(file.Fd()), unix.FALLOC_FL_KEEP_SIZE, 0, size)
}
