package archive

// The status shows the digest of the whole tar.gz, so each commit must hash all of it. To spare the reading and
// compressing, a large tree is compressed in segments that do not refer to one another, and those are cached.
// Together they are one ordinary gzip stream.

import (
	"archive/tar"
	"bytes"
	"compress/flate"
	"context"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
)

// segmentSize ends a segment of large files early.
const segmentSize = 4 << 20

const (
	// gzipHeader has no name and no time.
	gzipHeader = "\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\xff"
	// lastBlock starts deflate's final block, which holds tarEnd zeros, uncompressed.
	lastBlock = "\x01\x00\x04\xff\xfb"
	tarEnd    = 1024
)

// segment is some files as tar entries, compressed to deflate blocks that end at a byte.
type segment struct {
	compressed *io.SectionReader
	// size and checksum are those of the entries.
	size     int64
	checksum uint32
}

func segmentsOf(tree filetree.Tree) (segments [][]filetree.File) {
	for _, files := range tree.FileParts() {
		start := 0
		var size int64
		for i, file := range files {
			size += file.Size
			if size >= segmentSize || i == len(files)-1 {
				segments = append(segments, files[start:i+1])
				start = i + 1
				size = 0
			}
		}
	}
	return segments
}

func writeSegmented(ctx context.Context, out io.Writer, tree filetree.Tree, content stages.Content, cache *segmentCache) error {
	if _, err := io.WriteString(out, gzipHeader); err != nil {
		return err
	}
	var checksum uint32
	var size int64
	buffer := make([]byte, 256<<10)
	for _, files := range segmentsOf(tree) {
		next, err := cache.get(files, func() (segment, error) { return compress(ctx, content, files) })
		if err != nil {
			return err
		}
		if _, err := io.CopyBuffer(out, io.NewSectionReader(next.compressed, 0, next.compressed.Size()), buffer); err != nil {
			return err
		}
		checksum = shift(checksum, next.size) ^ next.checksum
		size += next.size
	}
	zeros := make([]byte, tarEnd)
	end := append([]byte(lastBlock), zeros...)
	end = binary.LittleEndian.AppendUint32(end, crc32.Update(checksum, crc32.IEEETable, zeros))
	end = binary.LittleEndian.AppendUint32(end, uint32(size+tarEnd)) // gzip keeps the size's low bits
	_, err := out.Write(end)
	return err
}

func compress(ctx context.Context, content stages.Content, files []filetree.File) (segment, error) {
	var compressed bytes.Buffer
	blocks, _ := flate.NewWriter(&compressed, flate.DefaultCompression) // it fails only for a bad level
	checksum := crc32.NewIEEE()
	plain := &meter{hash: checksum}
	entries := tar.NewWriter(io.MultiWriter(blocks, plain))
	for _, file := range files {
		if err := writeFile(ctx, entries, content, file); err != nil {
			return segment{}, err
		}
	}
	err := errors.Join(entries.Flush(), blocks.Flush())
	return segment{io.NewSectionReader(bytes.NewReader(compressed.Bytes()), 0, int64(compressed.Len())), plain.size, checksum.Sum32()}, err
}

// shift returns what a text's CRC-32 adds to the checksum of that text followed by size more bytes. The checksum of
// those bytes alone gives the rest. It multiplies by x to the power of their bits, modulo the polynomial.
func shift(checksum uint32, size int64) uint32 {
	const xToThe8 = 1 << (31 - 8)
	for power := uint32(xToThe8); size > 0; size >>= 1 {
		if size&1 == 1 {
			checksum = multiply(checksum, power)
		}
		power = multiply(power, power)
	}
	return checksum
}

// multiply multiplies two polynomials as CRC-32 has them, with the lowest power in the highest bit.
func multiply(a, b uint32) (product uint32) {
	for ; a != 0; a <<= 1 {
		product ^= b * (a >> 31)
		b = b>>1 ^ crc32.IEEE*(b&1)
	}
	return product
}
