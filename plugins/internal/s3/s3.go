// Package s3 is the built-in storage backend for S3-compatible stores. An object
// is the store's object PREFIX/KEY.
//
// Each is sent in one streamed request, so memory stays flat and a crash leaves
// no parts behind. The store must be strongly consistent. It is the datanode
// that keeps a second datanode out of the prefix, as for any shared volume.
package s3

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/singleflight"

	"tusker/plugins/internal/sized"
	"tusker/plugins/storage"
)

const (
	// maxObjectBytes is the most that S3 takes in one request.
	maxObjectBytes = 5 << 30
	pageObjects    = 1000
	deleters       = 16
	// Together these fail a request before the host takes the plugin for hung.
	attempts       = 3
	connectTimeout = 5 * time.Second
	answerTimeout  = 15 * time.Second
	// contactInterval spaces the requests, each paid for, that Usage makes.
	contactInterval = 5 * time.Second
	measureWait     = 3 * time.Second
)

type volume struct {
	config
	keys  keys
	store *minio.Core
	// used is set by each whole listing, and follows puts and deletes in between.
	used        atomic.Int64
	listed      atomic.Bool
	measuring   singleflight.Group
	lastContact atomic.Pointer[time.Time]
}

// Open returns the volume that argument describes, once the store has answered for it.
func Open(ctx context.Context, argument string) (storage.Backend, error) {
	c, err := parseArgument(argument)
	if err != nil {
		return nil, err
	}
	v := &volume{config: c}
	if v.keys, err = c.keys(); err != nil {
		return nil, err
	}
	transport, err := minio.DefaultTransport(c.secure)
	if err != nil {
		return nil, err
	}
	transport.DialContext = (&net.Dialer{Timeout: connectTimeout}).DialContext
	transport.ResponseHeaderTimeout = answerTimeout
	v.store, err = minio.NewCore(c.host, &minio.Options{
		Creds:  credentials.NewStaticV4(v.keys.access, v.keys.secret, v.keys.token),
		Secure: c.secure, Region: cmp.Or(c.options["region"], "us-east-1"), Transport: transport, MaxRetries: attempts,
	})
	if err == nil {
		_, err = v.Usage(ctx)
	}
	if err != nil {
		return nil, fmt.Errorf("%w; check the endpoint, the region and the credentials, and that the bucket exists", err)
	}
	return v, nil
}

func (v *volume) Info() storage.Info { return storage.Info{Durable: true, Shared: "s3://" + v.bucket} }

func (v *volume) Put(ctx context.Context, key string, size int64, content io.Reader) error {
	if size > maxObjectBytes {
		return fmt.Errorf("%w: S3 takes objects of up to 5 GiB: lower dfs.blocksize", storage.ErrInvalid)
	}
	// Not every store heeds If-None-Match.
	if _, found, err := v.stat(ctx, key); err != nil {
		return err
	} else if found {
		return fmt.Errorf("%w: %s", storage.ErrExists, key)
	}
	v.measure()
	if free := v.size - v.used.Load(); size > max(free, 0) {
		return fmt.Errorf("%w: %d bytes do not fit in the %d that its size option leaves", storage.ErrNoSpace, size, max(free, 0))
	}
	content, err := sized.Exactly(content, size)
	if err != nil {
		return err
	}
	var options minio.PutObjectOptions
	options.SetMatchETagExcept("*")
	if _, err := v.store.PutObject(ctx, v.bucket, v.prefix+key, content, size, "", "", options); err != nil {
		return v.explain(err)
	}
	v.used.Add(size)
	return nil
}

// measure lists a volume whose plugin was restarted; otherwise the datanode has done so. A large one takes puts meanwhile.
func (v *volume) measure() {
	if v.listed.Load() {
		return
	}
	list := func() (any, error) {
		return nil, v.List(context.Background(), func(storage.Object) error { return nil })
	}
	select {
	case <-v.measuring.DoChan("", list): // After a failure the next put tries again.
	case <-time.After(measureWait):
	}
}

func (v *volume) stat(ctx context.Context, key string) (size int64, found bool, err error) {
	info, err := v.store.StatObject(ctx, v.bucket, v.prefix+key, minio.StatObjectOptions{})
	if minio.ToErrorResponse(err).Code == minio.NoSuchKey {
		return 0, false, nil
	}
	return info.Size, err == nil, v.explain(err)
}

func (v *volume) Get(ctx context.Context, key string, offset, length int64) (io.ReadCloser, error) {
	// HTTP has no empty range, and servers refuse the largest numbers.
	offset, length = min(offset, maxObjectBytes), min(length, maxObjectBytes)
	var options minio.GetObjectOptions
	if err := options.SetRange(offset, offset+max(length, 1)-1); err != nil {
		return nil, err
	}
	body, info, header, err := v.store.GetObject(ctx, v.bucket, v.prefix+key, options)
	if minio.ToErrorResponse(err).StatusCode == http.StatusRequestedRangeNotSatisfiable {
		return http.NoBody, nil
	}
	if err != nil {
		return nil, v.explain(err)
	}
	if offset > 0 && info.Size != 0 && !strings.HasPrefix(header.Get("Content-Range"), fmt.Sprintf("bytes %d-", offset)) {
		return nil, errors.Join(v.explain(errors.New("the store ignored a Range header")), body.Close())
	}
	return struct {
		io.Reader
		io.Closer
	}{io.LimitReader(body, length), body}, nil
}

func (v *volume) Delete(ctx context.Context, keys ...string) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(deleters)
	for _, key := range keys {
		group.Go(func() error {
			size, _, err := v.stat(ctx, key)
			if err != nil {
				return err
			}
			// Also if it seems absent: the answer to HEAD is the same for a missing bucket.
			err = v.explain(v.store.RemoveObject(ctx, v.bucket, v.prefix+key, minio.RemoveObjectOptions{}))
			if err != nil && !errors.Is(err, storage.ErrNotFound) {
				return err
			}
			v.used.Add(-size)
			return nil
		})
	}
	return group.Wait()
}

func (v *volume) List(ctx context.Context, visit func(storage.Object) error) error {
	var total int64
	for token := ""; ctx.Err() == nil; {
		page, err := v.page(token, pageObjects)
		if err != nil {
			return err
		}
		for _, object := range page.Contents {
			key, ours := strings.CutPrefix(object.Key, v.prefix)
			if !ours || storage.CheckKey(key) != nil {
				continue
			}
			total += object.Size
			if err := visit(storage.Object{Key: key, Size: object.Size}); err != nil {
				return err
			}
		}
		if !page.IsTruncated {
			v.used.Store(total)
			v.listed.Store(true)
			return nil
		}
		if page.NextContinuationToken == token {
			return v.explain(errors.New("the listing does not advance"))
		}
		token = page.NextContinuationToken
	}
	return ctx.Err()
}

// page is used in place of the library's iterator, which takes any well-formed
// page, such as a proxy's apology, for the end of the listing.
func (v *volume) page(token string, objects int) (minio.ListBucketV2Result, error) {
	page, err := v.store.ListObjectsV2(v.bucket, v.prefix, "", token, "/", objects)
	if err == nil && page.Name == "" {
		err = errors.New("the answer is not a listing")
	}
	return page, v.explain(err)
}

// Usage fails while the store does, so that the datanode turns to its other volumes.
func (v *volume) Usage(context.Context) (storage.Usage, error) {
	if last := v.lastContact.Load(); last == nil || time.Since(*last) > contactInterval {
		if _, err := v.page("", 1); err != nil {
			return storage.Usage{}, err
		}
		v.lastContact.Store(new(time.Now()))
	}
	used := max(v.used.Load(), 0)
	return storage.Usage{Capacity: v.size, Used: used, Available: max(v.size-used, 0)}, nil
}

func (v *volume) Close() error { return nil }

// explain is the only way out for the library's errors. It conceals the keys,
// and adds the contract's sentinel.
func (v *volume) explain(err error) error {
	if err == nil {
		return nil
	}
	text := fmt.Sprintf("bucket %s at %s: %s", v.bucket, v.host, strings.Join(strings.Fields(v.keys.conceal(err.Error())), " "))
	switch answer := minio.ToErrorResponse(err); {
	case answer.Code == minio.NoSuchKey && answer.XMLName.Local != "": // not just anybody's 404
		return fmt.Errorf("%w: %s", storage.ErrNotFound, text)
	case answer.StatusCode == http.StatusPreconditionFailed:
		return fmt.Errorf("%w: %s", storage.ErrExists, text)
	case answer.StatusCode == http.StatusInsufficientStorage, strings.HasSuffix(answer.Code, "QuotaExceeded"):
		return fmt.Errorf("%w: %s", storage.ErrNoSpace, text)
	case errors.Is(err, storage.ErrInvalid):
		return fmt.Errorf("%w: %s", storage.ErrInvalid, text)
	}
	v.lastContact.Store(nil)
	return errors.New(text)
}
