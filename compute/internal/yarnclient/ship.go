package yarnclient

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"sync"
	"time"

	"github.com/google/uuid"

	"tusker/blockstore"
	"tusker/compute/internal/yarnpb"
)

const (
	// ShippedDir, under the user's home, holds files named by their hashes. The
	// resourcemanager removes those that have not been shipped for long.
	ShippedDir = ".tusker/files"
	// renewAfter spares most submissions a write. It is below the shortest retention.
	renewAfter = time.Hour
	// shippedBlockBytes overrides a small block size that was meant for data.
	shippedBlockBytes = 128 << 20
	cleanUpTimeout    = 5 * time.Second
)

// Ship makes a local file available to containers under name. Content that the
// file system already holds for this user is not uploaded again.
func Ship(ctx context.Context, files *blockstore.Client, localPath, name string) (*yarnpb.File, error) {
	return Pack(localPath).Ship(ctx, files, name)
}

// Parcel is a local file that is being hashed in the background.
type Parcel struct {
	localPath string
	describe  func() (*yarnpb.File, error)
}

// Pack starts to hash a file, because hashing a program takes longer than planning a small job.
func Pack(localPath string) Parcel {
	describe := sync.OnceValues(func() (*yarnpb.File, error) { return yarnpb.DescribeFile(localPath) })
	go func() { _, _ = describe() }() // Ship gets the same answer
	return Parcel{localPath, describe}
}

// Ship is [Ship] for a parcel, which it uses up.
func (p Parcel) Ship(ctx context.Context, files *blockstore.Client, name string) (*yarnpb.File, error) {
	file, err := p.describe()
	if err != nil {
		return nil, err
	}
	file.Name, file.Path = name, path.Join(files.Home(), ShippedDir, file.Sha256)
	blocks, err := files.Blocks(ctx, file.Path)
	if errors.Is(err, fs.ErrNotExist) || err == nil && readableBytes(blocks) != file.Size {
		err = upload(ctx, files, p.localPath, file, err == nil)
	} else if err == nil {
		err = renew(ctx, files, file.Path)
	}
	if err != nil {
		return nil, fmt.Errorf("ship %s: %w", p.localPath, err)
	}
	return file, nil
}

func renew(ctx context.Context, files *blockstore.Client, name string) error {
	info, err := files.Stat(ctx, name)
	if err != nil || time.Since(info.ModTime()) < renewAfter {
		return err
	}
	return files.Chtimes(ctx, name, time.Time{}, time.Now())
}

// readableBytes leaves out lost blocks, so that a damaged copy is replaced.
func readableBytes(blocks []blockstore.Block) (total int64) {
	for _, block := range blocks {
		if len(block.Replicas) > 0 {
			total += block.Length
		}
	}
	return total
}

// upload publishes by a rename, so a file under its hash is always whole. It
// leaves a rival submitter's copy alone, since nodes may be reading that.
func upload(ctx context.Context, files *blockstore.Client, localPath string, file *yarnpb.File, damaged bool) error {
	partial := file.Path + ".partial-" + uuid.NewString()
	err := copyIn(ctx, files, localPath, partial, file.Sha256)
	switch {
	case err == nil && damaged:
		err = files.Replace(ctx, partial, file.Path)
	case err == nil:
		err = files.Rename(ctx, partial, file.Path)
	}
	if err == nil {
		return nil
	}
	if errors.Is(err, fs.ErrExist) {
		err = nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanUpTimeout)
	defer cancel()
	_ = files.RemoveAll(ctx, partial) // A leftover wastes only space, and err says what matters.
	return err
}

func copyIn(ctx context.Context, files *blockstore.Client, localPath, target, wantSHA256 string) (err error) {
	local, err := os.Open(localPath)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, local.Close()) }()
	writer, err := files.Create(ctx, target, blockstore.CreateOptions{BlockSize: shippedBlockBytes, Perm: 0o600, Policy: blockstore.Replicated})
	if err != nil {
		return err
	}
	hash := sha256.New()
	_, err = io.Copy(writer, io.TeeReader(local, hash))
	if err == nil && hex.EncodeToString(hash.Sum(nil)) != wantSHA256 {
		err = errors.New("it changed while it was being read: submit again")
	}
	if err != nil {
		writer.Abort()
		return err
	}
	return writer.Close()
}
