package feed

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"pgregory.net/rapid"

	"tusker/compute/internal/store"
	"tusker/compute/source"
)

const logDir = "/log"

var errSealed = errors.New("the file was sealed")

// disk is a store in which, as in the cluster, only a sync is sure to keep bytes, and a seal stops the writer.
type disk struct {
	store.Store
	root string

	mu         sync.Mutex
	open       map[string]*diskFile
	torn       int    // How many bytes that were not synced survive a seal.
	beforeSync func() // Runs without the lock.
	syncs      int
}

type diskFile struct {
	store.Writer
	disk     *disk
	unsynced []byte
	sealed   bool
}

func newDisk(t rapid.TB, root string) *disk {
	d := &disk{Store: store.Local(root), root: root, open: map[string]*diskFile{}}
	must(t, d.MkdirAll(context.Background(), logDir))
	return d
}

func (d *disk) Create(ctx context.Context, name string, replicas int) (store.Writer, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	file, err := d.Store.Create(ctx, name, replicas)
	if err != nil {
		return nil, err
	}
	d.open[filepath.Base(name)] = &diskFile{Writer: file, disk: d}
	return d.open[filepath.Base(name)], nil
}

// Rename, as in the namenode, comes wholly before or after a Create.
func (d *disk) Rename(ctx context.Context, from, to string) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.Store.Rename(ctx, from, to)
}

func (d *disk) Seal(_ context.Context, name string) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	f := d.open[filepath.Base(name)]
	if f == nil || f.sealed {
		return nil
	}
	f.sealed = true
	_, err := f.Writer.Write(f.unsynced[:min(d.torn, len(f.unsynced))])
	return errors.Join(err, f.Writer.Close())
}

func (d *disk) setBeforeSync(hook func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.beforeSync = hook
}

func (f *diskFile) Write(p []byte) (int, error) {
	f.disk.mu.Lock()
	defer f.disk.mu.Unlock()
	f.unsynced = append(f.unsynced, p...)
	return len(p), nil
}

func (f *diskFile) Sync() error {
	f.disk.mu.Lock()
	hook := f.disk.beforeSync
	f.disk.beforeSync = nil
	f.disk.mu.Unlock()
	if hook != nil {
		hook()
	}
	return f.flush(false)
}

func (f *diskFile) Close() error { return f.flush(true) }
func (f *diskFile) Abort()       {}

func (f *diskFile) flush(closing bool) error {
	f.disk.mu.Lock()
	defer f.disk.mu.Unlock()
	if f.sealed {
		return errSealed
	}
	_, err := f.Writer.Write(f.unsynced)
	f.unsynced, f.sealed = nil, closing
	f.disk.syncs++
	if closing {
		err = errors.Join(err, f.Writer.Close())
	}
	return err
}

func (d *disk) segments(t rapid.TB) []string {
	names, err := fs.Glob(os.DirFS(d.root), "log/*")
	must(t, err)
	for i, name := range names {
		names[i] = filepath.Join(d.root, name)
	}
	return names
}

// byHand is a receiver that lends its store to the test.
type byHand struct {
	stores chan source.Store
	fatal  chan error
}

func (byHand) Kind() string { return "hand" }

func (h byHand) Receive(ctx context.Context, store source.Store) error {
	h.stores <- store
	select {
	case err := <-h.fatal:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

type driver struct {
	*Feed
	byHand
	store source.Store
}

func startDriver(t rapid.TB, files store.Store, dir string, from []byte, b bounds) driver {
	t.Helper()
	hand := byHand{make(chan source.Store, 1), make(chan error)}
	f, err := open(context.Background(), files, dir, hand, from, b)
	must(t, err)
	return driver{f, hand, <-hand.stores}
}

func (d driver) put(values ...string) error {
	var records []source.Record
	for _, value := range values {
		records = append(records, source.Record{Value: value})
	}
	return d.store(context.Background(), records)
}

func (d driver) plan(t rapid.TB, from []byte, limit int64, parallelism int) Batch {
	t.Helper()
	batch, err := d.Plan(context.Background(), from, limit, parallelism)
	must(t, err)
	return batch
}

func readAll(t rapid.TB, files store.Store, dir string, s source.Source, batch Batch) (records []source.Record) {
	t.Helper()
	for _, part := range batch.Parts {
		must(t, Read(context.Background(), files, dir, s, part, func(r source.Record) { records = append(records, r) }))
	}
	return records
}

func values(records []source.Record) (values []string) {
	for _, r := range records {
		values = append(values, r.Value)
	}
	return values
}

func must(t rapid.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
