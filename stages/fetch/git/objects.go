package git

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/packfile"

	"github.com/sluice-gitops/sluice/stages/fetch/internal/limits"
	"github.com/sluice-gitops/sluice/stages/fetch/internal/spool"
)

// maxChain bounds the deltas that one read applies. An object beyond it is kept whole.
const maxChain = 8

// objects holds Git objects in a spool. It replaces go-git's storage, which accepts no thin pack and inflates an
// object before its size can be checked.
type objects struct {
	spool *spool.Spool
	index map[plumbing.Hash]*gitObject
}

type gitObject struct {
	kind plumbing.ObjectType
	size int64
	// data is the content or, if base is set, a delta against base.
	data  spool.Span
	base  *gitObject
	chain int
}

// packedObject is an entry of a pack, which may be a delta whose base has yet to come.
type packedObject struct {
	*packfile.ObjectHeader
	data spool.Span
}

// unpack adds the objects of a pack as it streams in. Each object is indexed by the hash of its content, so a
// server cannot substitute another.
func (o *objects) unpack(ctx context.Context, pack io.Reader) error {
	scanner := packfile.NewScanner(pack)
	_, count, err := scanner.Header()
	if err != nil {
		return err
	}
	if len(o.index)+int(count) > limits.MaxGitObjects {
		return limits.Errorf("the download has %d Git objects, and the limit is %d", count, limits.MaxGitObjects)
	}
	byOffset := map[int64]*gitObject{}
	var deltas []packedObject
	for range count {
		entry, err := o.receive(scanner, byOffset)
		if err := errors.Join(err, context.Cause(ctx)); err != nil {
			return err
		}
		if entry.Type.IsDelta() {
			deltas = append(deltas, entry)
		}
	}
	if _, err := scanner.Checksum(); err != nil {
		return err
	}
	return o.resolveAll(ctx, deltas, byOffset)
}

func (o *objects) receive(scanner *packfile.Scanner, byOffset map[int64]*gitObject) (packedObject, error) {
	header, err := scanner.NextObjectHeader()
	if err == nil {
		err = o.spool.Fits(header.Length)
	}
	if err != nil {
		return packedObject{}, err
	}
	entry := packedObject{header, spool.Span{Offset: o.spool.Size, Size: header.Length}}
	hasher := plumbing.NewHasher(header.Type, header.Length)
	size, _, err := scanner.NextObject(io.MultiWriter(o.spool, hasher))
	if err == nil && size != header.Length {
		err = io.ErrUnexpectedEOF
	}
	if err == nil && !header.Type.IsDelta() {
		whole := &gitObject{kind: header.Type, size: size, data: entry.data}
		o.index[hasher.Sum()] = whole
		byOffset[header.Offset] = whole
	}
	return entry, err
}

// resolveAll needs one pass, unless a delta comes before its base.
func (o *objects) resolveAll(ctx context.Context, deltas []packedObject, byOffset map[int64]*gitObject) (err error) {
	for len(deltas) > 0 {
		var waiting []packedObject
		for _, delta := range deltas {
			base := o.index[delta.Reference]
			if delta.Type == plumbing.OFSDeltaObject {
				base = byOffset[delta.OffsetReference]
			}
			if base == nil {
				waiting = append(waiting, delta)
			} else {
				byOffset[delta.Offset], err = o.resolve(base, delta.data)
			}
			if err := errors.Join(err, context.Cause(ctx)); err != nil {
				return err
			}
		}
		if len(waiting) == len(deltas) {
			return errors.New("the server sent a delta without its base")
		}
		deltas = waiting
	}
	return nil
}

func (o *objects) resolve(base *gitObject, delta spool.Span) (*gitObject, error) {
	resolved := &gitObject{kind: base.kind, data: delta, base: base, chain: base.chain + 1}
	content, err := o.content(resolved)
	if err != nil {
		return nil, err
	}
	resolved.size = int64(len(content))
	if resolved.chain > maxChain {
		resolved.base = nil
		resolved.chain = 0
		resolved.data, err = o.spool.Add(bytes.NewReader(content))
	}
	o.index[plumbing.ComputeHash(resolved.kind, content)] = resolved
	return resolved, err
}

func (o *objects) content(object *gitObject) ([]byte, error) {
	if object.data.Size > limits.MaxFileSize {
		return nil, limits.Exceeded("a Git object", limits.MaxFileSize)
	}
	data, err := o.spool.Read(object.data)
	if err != nil || object.base == nil {
		return data, err
	}
	// A delta starts with the sizes of its base and of its result.
	sizes := bytes.NewReader(data)
	_, _ = binary.ReadUvarint(sizes)
	if size, _ := binary.ReadUvarint(sizes); size > limits.MaxFileSize {
		return nil, limits.Exceeded("a Git object", limits.MaxFileSize)
	}
	base, err := o.content(object.base)
	if err != nil {
		return nil, err
	}
	return packfile.PatchDelta(base, data)
}

func (o *objects) open(object *gitObject) (io.ReadCloser, error) {
	content, err := o.content(object)
	return io.NopCloser(bytes.NewReader(content)), err
}

func (o *objects) find(hash plumbing.Hash, kind plumbing.ObjectType) (*gitObject, error) {
	switch object := o.index[hash]; {
	case object == nil:
		return nil, fmt.Errorf("the server did not send the %s %s", kind, hash)
	case object.kind != kind:
		return nil, operationFailure("%s is a %s, not a %s", hash, object.kind, kind)
	default:
		return object, nil
	}
}

// decode parses a commit, tree or tag.
func (o *objects) decode(hash plumbing.Hash, kind plumbing.ObjectType, into interface {
	Decode(plumbing.EncodedObject) error
}) error {
	object, err := o.find(hash, kind)
	if err != nil {
		return err
	}
	content, err := o.content(object)
	if err != nil {
		return err
	}
	encoded := &plumbing.MemoryObject{}
	encoded.SetType(kind)
	_, _ = encoded.Write(content) // to memory
	return into.Decode(encoded)
}
