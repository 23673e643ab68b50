package namenode

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"tusker/blockstore/hadooprpc"
	"tusker/blockstore/internal/hadooppb"
	"tusker/blockstore/internal/imagestore"
	"tusker/blockstore/internal/namespace"
	"tusker/coord"
	"tusker/coord/coordtest"
)

func requireClass(t *testing.T, err error, want hadooprpc.Class) {
	t.Helper()
	if hadooprpc.ClassOf(err) != want {
		t.Fatalf("got %v (%s), want %s", err, hadooprpc.ClassOf(err), want)
	}
}

func startWithNode(t *testing.T) (*client, *simulatedNode) {
	in := newInstance(t, coordtest.Start(t), nil)
	c, node := start(t, in), addNode(t, in.Cluster, 1)
	node.reportTo(t, in)
	eventually(t, "the datanode", func() bool {
		return ask[hadooppb.GetFsStatsResponse](c, "getFsStats", &hadooppb.Empty{}).GetCapacity() > 0
	})
	return c, node
}

func (c *client) addBlock(path string, previous *hadooppb.ExtendedBlock, length uint64) *hadooppb.ExtendedBlock {
	c.t.Helper()
	b := ask[hadooppb.LocatedBlockResponse](c, "addBlock", &hadooppb.AddBlockRequest{Src: &path, ClientName: new(holder), Previous: previous}).Block.B
	b.NumBytes = &length
	return b
}

func TestWritingAndLocating(t *testing.T) {
	t.Parallel()
	c, node := startWithNode(t)
	path := "/f"
	ask[hadooppb.FileStatusResponse](c, "create", createRequest(path))
	first := c.addBlock(path, nil, blockSize)
	node.finalize(first)
	second := c.addBlock(path, first, blockSize)
	node.finalize(second)
	last := c.addBlock(path, second, 30)
	ask[hadooppb.Empty](c, "fsync", &hadooppb.FsyncRequest{Src: &path, Client: new(holder), LastBlockLength: new(int64(20))})

	locate := func(offset, length uint64) (*hadooppb.LocatedBlocks, []uint64) {
		located := ask[hadooppb.GetBlockLocationsResponse](c, "getBlockLocations", locationsRequest(path, offset, length)).Locations
		var offsets []uint64
		for _, b := range located.Blocks {
			if offsets = append(offsets, b.GetOffset()); len(b.Locs) != 1 || len(b.StorageIds) != 1 || len(b.StorageTypes) != 1 {
				t.Errorf("a block without its one location: %v", b)
			}
		}
		return located, offsets
	}
	open, _ := locate(0, 1)
	if open.GetFileLength() != 200 || open.GetIsLastBlockComplete() || open.LastBlock.GetOffset() != 200 || c.stat(path).GetLength() != 220 {
		t.Errorf("while open, the file is %v", open)
	}

	// The report is late: complete neither refuses nor closes the file without it.
	closed, answered := &hadooppb.BoolResponse{}, make(chan error)
	go func() {
		answered <- c.try("complete", &hadooppb.CompleteRequest{Src: &path, ClientName: new(holder), Last: last}, closed)
	}()
	for range 20 {
		if ask[hadooppb.BoolResponse](c, "isFileClosed", &hadooppb.PathRequest{Src: &path}).GetResult() {
			t.Fatal("the file was closed before any replica of its last block was reported")
		}
	}
	node.finalize(last)
	if err := <-answered; err != nil || !closed.GetResult() {
		t.Fatalf("complete answered %v, %v", closed, err)
	}

	for _, r := range []struct {
		offset, length uint64
		want           []uint64
	}{
		{0, 0, []uint64{0}}, {0, 100, []uint64{0}}, {99, 2, []uint64{0, 100}}, {100, math.MaxInt64, []uint64{100, 200}}, {229, 1, []uint64{200}}, {230, 1, nil},
	} {
		if located, got := locate(r.offset, r.length); !slices.Equal(got, r.want) || located.GetFileLength() != 230 || !located.GetIsLastBlockComplete() {
			t.Errorf("%d bytes at %d lie in the blocks at %v, want %v: %v", r.length, r.offset, got, r.want, located)
		}
	}

	byID := fmt.Sprint("/.reserved/.inodes/", c.stat(path).GetFileId())
	if s := ask[hadooppb.FileStatusResponse](c, "getLocatedFileInfo", &hadooppb.PathRequest{Src: &byID}).Fs; len(s.GetLocations().GetBlocks()) != 3 {
		t.Errorf("by its inode, the file is %v", s)
	}
	ask[hadooppb.Empty](c, "setTimes", &hadooppb.SetTimesRequest{Src: &path, Mtime: new(uint64(5)), Atime: new(uint64(6))})
	if locate(0, 1); c.stat(path).GetAccessTime() <= 6 || c.stat(path).GetModificationTime() != 5 {
		t.Errorf("after a read, the file is %v", c.stat(path))
	}
}

func TestUsersAndSafeMode(t *testing.T) {
	t.Parallel()
	in := newInstance(t, coordtest.Start(t), map[string]string{"hadoop.user.group.static.mapping.overrides": "ops=supergroup"})
	admin, guest, ops := start(t, in), connect(t, in, "a guest"), connect(t, in, "ops")
	must(t, errors.Join(guest.mkdirs("/tmp/g"), guest.mkdirs("/user/a guest/g"), ops.mkdirs("/ops")))
	requireClass(t, guest.mkdirs("/g"), hadooprpc.AccessControl)
	requireClass(t, connect(t, in, strings.Repeat("x", 201)).mkdirs("/tmp/x"), hadooprpc.AccessControl)
	if err := admin.try("createSnapshot", &hadooppb.Empty{}, &hadooppb.Empty{}); !errors.Is(err, errors.ErrUnsupported) {
		t.Errorf("createSnapshot: %v", err)
	}

	safeMode := func(c *client, action hadooppb.SetSafeModeRequest_Action) error {
		return c.try("setSafeMode", &hadooppb.SetSafeModeRequest{Action: &action}, &hadooppb.BoolResponse{})
	}
	requireClass(t, safeMode(guest, hadooppb.SetSafeModeRequest_ENTER), hadooprpc.AccessControl)
	standby := start(t, newInstance(t, in.Cluster, nil))
	requireClass(t, standby.mkdirs("/s"), hadooprpc.Standby)
	must(t, safeMode(standby, hadooppb.SetSafeModeRequest_ENTER))
	requireClass(t, admin.mkdirs("/frozen"), hadooprpc.SafeMode)
	requireClass(t, admin.remove("/ops"), hadooprpc.SafeMode)
	must(t, errors.Join(safeMode(admin, hadooppb.SetSafeModeRequest_LEAVE), admin.remove("/ops")))
}

func TestTrashExpires(t *testing.T) {
	t.Parallel()
	c := start(t, newInstance(t, coordtest.Start(t), map[string]string{"fs.trash.interval": "1h", "fs.trash.checkpoint.interval": "1s"}))
	const trash = "/user/ann/.Trash/"
	old := trash + time.Now().Add(-61*time.Minute).Format(trashCheckpointLayout)
	must(t, errors.Join(c.mkdirs(old+"/stale"), c.mkdirs(trash+"notes"), c.mkdirs(trash+"Current/fresh")))
	eventually(t, "a round of the trash", func() bool { return c.stat(old) == nil && c.stat(trash+"Current") == nil })

	left := ask[hadooppb.GetListingResponse](c, "getListing", &hadooppb.GetListingRequest{Src: new(trash), StartAfter: []byte{}, NeedLocation: new(false)}).DirList.PartialListing
	if len(left) != 2 || c.stat(trash+string(left[0].Path)+"/fresh") == nil || string(left[1].Path) != "notes" {
		t.Errorf("the trash holds %v, want a new checkpoint and what is no checkpoint", left)
	}
}

// Without a datanode no image can be saved, so the journal fills etcd. With one, it is trimmed unaided.
func TestSmallEtcdQuota(t *testing.T) {
	t.Parallel()
	const quota = 8 << 20
	in := newInstance(t, coordtest.StartWithQuota(t, quota), nil)
	background(t, func(ctx context.Context) error { in.Cluster.Upkeep(ctx, true); return nil })
	c := start(t, in)
	must(t, c.mkdirs("/doomed"))

	value := make([]byte, 16_000)
	grow := func() error {
		attribute := &hadooppb.XAttr{Namespace: hadooppb.XAttr_USER.Enum(), Name: new("x"), Value: value}
		return c.try("setXAttr", &hadooppb.SetXAttrRequest{Src: new("/"), XAttr: attribute, Flag: new(uint32(3))}, &hadooppb.Empty{})
	}
	var refusal error
	for written := 0; refusal == nil; written += len(value) {
		if written > quota/2 {
			time.Sleep(40 * time.Millisecond) // etcd is measured only twice a second, and this quota is tiny.
		}
		refusal = grow()
	}
	if !strings.Contains(refusal.Error(), "etcd is nearly full") {
		t.Fatalf("growth ended with: %v", refusal)
	}
	if must(t, c.remove("/doomed")); c.stat("/doomed") != nil || c.stat("/tmp") == nil {
		t.Error("a delete or a read went wrong near the quota")
	}

	addNode(t, in.Cluster, 1)
	written := 0
	eventually(t, "more than the quota to be written", func() bool {
		if time.Sleep(5 * time.Millisecond); grow() == nil {
			written += len(value)
		}
		return written > quota
	})
}

func TestANamenodeThatGetsNoImageMakesWay(t *testing.T) {
	t.Parallel()
	cluster := coordtest.Start(t)
	sound, broken := newInstance(t, cluster, map[string]string{"dfs.namenode.checkpoint.txns": "1"}), newInstance(t, cluster, nil)
	c := start(t, sound)
	addNode(t, cluster, 1)
	must(t, c.mkdirs("/kept"))
	eventually(t, "an image", func() bool {
		images, _, err := imagestore.New(sound).Held(t.Context(), "node-1")
		return err == nil && images > 0
	})
	must(t, os.WriteFile(filepath.Join(broken.Member.Dir, "images"), nil, 0o600)) // Its cache cannot be made.
	background(t, func(ctx context.Context) error { return Run(ctx, broken) })

	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	var next coord.Member
	eventually(t, "a hand-over", func() bool {
		var err error
		next, err = cluster.HandOver(ctx, coord.NameNode)
		return err == nil
	})
	if next.ID != sound.Member.ID || c.stat("/kept") == nil {
		t.Errorf("%s serves, want %s with its files", next.ID, sound.Member.ID)
	}
}

// An edit that cannot be committed shows in no answer, not even a refusal, and is gone after its term.
func TestUncommittedEditsNeverShow(t *testing.T) {
	t.Parallel()
	direct := coordtest.Start(t)
	link := newLink(t, direct.Endpoints()[0])
	in := newInstance(t, link.cluster, nil)
	s, err := newServer(in)
	must(t, err)
	background(t, s.run)
	c := connect(t, in, s.users.superuser)
	must(t, c.mkdirs("/kept"))
	l := s.gate.state.Load().leader
	successor := start(t, newInstance(t, direct, nil))
	eventually(t, "a standby", func() bool { return len(s.gate.state.Load().peers) == 1 })

	link.cut()
	_, err = l.stage(s.users.super(), func(tx *namespace.Tx) error { return tx.Mkdirs("/lost", 0o700, false) })
	must(t, err)
	looked, answers := make(chan struct{}, 2), make(chan error, 2)
	for _, path := range []string{"/lost", "/lost/missing"} {
		go func() {
			answers <- l.read(t.Context(), s.users.super(), func(v namespace.View) error {
				_, err := v.CheckAccess(path, 0)
				looked <- struct{}{}
				return err
			})
		}()
		<-looked
	}
	_, err = direct.HandOver(t.Context(), coord.NameNode)
	must(t, err)
	must(t, successor.mkdirs("/later"))
	link.mend()
	for range cap(answers) {
		if err := <-answers; !errors.Is(err, coord.ErrDeposed) {
			t.Errorf("a read of an uncommitted edit was answered: %v", err)
		}
	}

	eventually(t, "the hand-back", func() bool { _, err := direct.HandOver(t.Context(), coord.NameNode); return err == nil })
	if c.stat("/lost") != nil || c.stat("/kept") == nil || c.stat("/later") == nil {
		t.Errorf("back in office, the namenode has /lost %v, /kept %v and /later %v", c.stat("/lost"), c.stat("/kept"), c.stat("/later"))
	}
}

// link is a connection to etcd on which what is sent can be held back.
type link struct {
	cluster *coord.Cluster
	held    sync.RWMutex
}

func (l *link) cut()  { l.held.Lock() }
func (l *link) mend() { l.held.Unlock() }

type heldWriter struct {
	io.Writer
	held *sync.RWMutex
}

func (w heldWriter) Write(p []byte) (int, error) {
	w.held.RLock()
	defer w.held.RUnlock()
	return w.Writer.Write(p)
}

func newLink(t *testing.T, etcd string) *link {
	l, listener := &link{}, listen(t)
	go func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			far, err := net.Dial("tcp", etcd)
			if err != nil {
				return
			}
			// However a direction ends, the other must too.
			go func() { _, _ = io.Copy(heldWriter{far, &l.held}, near); far.Close() }()
			go func() { _, _ = io.Copy(near, far); near.Close() }()
		}
	}()
	var err error
	l.cluster, err = coord.Join(t.Context(), []string{listener.Addr().String()})
	must(t, err)
	t.Cleanup(func() { must(t, l.cluster.Close()) })
	return l
}
