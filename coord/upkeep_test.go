package coord_test

import (
	"bytes"
	"context"
	"fmt"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"tusker/coord"
	"tusker/coord/coordtest"
)

func awaitNearQuota(t *testing.T, c *coord.Cluster, want bool) {
	t.Helper()
	for began := time.Now(); c.NearQuota() != want; time.Sleep(10 * time.Millisecond) {
		if time.Since(began) > patience {
			status, err := operator(t, c).Status(t.Context(), c.Endpoints()[0])
			t.Fatalf("NearQuota does not become %v. etcd's status: %v, %v", want, status, err)
		}
	}
}

func TestUpkeepRecoversAFullEtcd(t *testing.T) {
	t.Parallel()
	const quota = 8 << 20
	c := coordtest.StartWithQuota(t, quota)
	term := receive(t, campaign(t, c, coord.Member{ID: "a"}).terms)
	value := bytes.Repeat([]byte{1}, 256<<10)
	for etcd := operator(t, c); ; {
		if _, err := etcd.Put(t.Context(), "history", string(value)); err != nil {
			break // The alarm is raised.
		}
	}
	background(t, func(ctx context.Context) error { c.Upkeep(ctx, true); return nil })

	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	for range 2 * quota / len(value) {
		must(t, term.Commit(ctx, coord.Put("overwritten", value)))
	}
	for i := range quota * 7 / 10 / len(value) {
		must(t, term.Commit(ctx, coord.Put(fmt.Sprint("kept/", i), value)))
	}
	awaitNearQuota(t, c, true)
	must(t, term.Commit(t.Context(), coord.DeletePrefix("kept/")))
	awaitNearQuota(t, c, false)
}

func TestUpkeepClearsTheAlarmOfAnEtcdThatIsMostlyLiveData(t *testing.T) {
	t.Parallel()
	const quota = 16 << 20
	c := coordtest.StartWithQuota(t, quota)
	etcd, value := operator(t, c), string(make([]byte, 250<<10))
	for i := 0; i < quota*87/100/len(value); {
		if _, err := etcd.Put(t.Context(), fmt.Sprint("kept/", i), value); err == nil {
			i++
			continue
		}
		// The file has outgrown its data. The put that failed may have been applied.
		stored, err := etcd.Get(t.Context(), "kept/", clientv3.WithPrefix(), clientv3.WithCountOnly())
		must(t, err)
		i = int(stored.Count)
		_, err = etcd.Defragment(t.Context(), c.Endpoints()[0])
		must(t, err)
		_, err = etcd.AlarmDisarm(t.Context(), &clientv3.AlarmMember{})
		must(t, err)
	}
	for {
		if _, err := etcd.Put(t.Context(), "history", value); err != nil {
			break // The alarm is raised.
		}
	}
	background(t, func(ctx context.Context) error { c.Upkeep(ctx, true); return nil })
	for deadline := time.Now().Add(patience); ; time.Sleep(50 * time.Millisecond) {
		_, err := etcd.Put(t.Context(), "small", "")
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatal(err)
		}
	}
}

// A reader, here an unread snapshot, keeps deleted pages in use. When it ends, nobody writes.
func TestUpkeepFindsTheRoomThatAnIdleEtcdHasNotCounted(t *testing.T) {
	t.Parallel()
	const quota = 32 << 20
	c := coordtest.StartWithQuota(t, quota)
	etcd, value := operator(t, c), string(make([]byte, 256<<10))
	for i := range quota * 72 / 100 / len(value) {
		_, err := etcd.Put(t.Context(), fmt.Sprint("kept/", i), value)
		must(t, err)
		_, err = etcd.HashKV(t.Context(), c.Endpoints()[0], 0) // It commits, which keeps the file too small to defragment.
		must(t, err)
	}
	reading, endReading := context.WithCancel(t.Context())
	defer endReading()
	snapshot, err := etcd.SnapshotWithVersion(reading)
	must(t, err)
	deleted, err := etcd.Delete(t.Context(), "kept/", clientv3.WithPrefix())
	must(t, err)
	_, err = etcd.Compact(t.Context(), deleted.Header.Revision, clientv3.WithCompactPhysical())
	must(t, err)

	background(t, func(ctx context.Context) error { c.Upkeep(ctx, true); return nil })
	awaitNearQuota(t, c, true)
	time.Sleep(time.Second) // Upkeep first compacts, which is a write.
	endReading()
	must(t, snapshot.Snapshot.Close())
	awaitNearQuota(t, c, false)
}
