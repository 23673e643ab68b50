package blockmanager

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"tusker/blockstore/internal/erasure"
	"tusker/blockstore/internal/nodepb"
)

func (f *fixture) liveNodes() string { return fmt.Sprint(f.Stats().LiveNodes) }

func TestStandbyMatchesReportsWithLaterEditsAndReloads(t *testing.T) {
	f := start(t, nil)
	for _, name := range []string{"a1", "a2", "b1"} {
		f.node(name).connect().holding(1)
	}
	f.await("a2 a1 b1", f.located(1, "a2"))
	f.Put(Block{ID: 1, Stamp: testStamp - 1, Length: 10, Replication: 3})
	f.await("", f.located(1, "a2"))
	f.Reset(1)
	f.put(1, 3)
	f.await("a1 a2 b1", f.located(1, "a1"))
}

func TestBrokenStreamSteersAwayAndOnlyExpiryHides(t *testing.T) {
	f := start(t, nil)
	f.put(1, 2)
	a, b := f.node("a1").connect().holding(1), f.node("b1").connect().holding(1)
	f.await("a1 b1", f.located(1, "a1"))
	a.hangUp()
	f.await("b1 a1", f.located(1, "a1"))
	if chosen := must(f.Choose(Request{Count: 2, Writer: "a1"})); len(chosen) != 1 || chosen[0].ID != "b1" {
		t.Errorf("chose %v, want only b1", chosen)
	}
	if chosen := must(f.Choose(Request{Count: 1, Existing: []string{"b1"}, OrAbsent: true})); len(chosen) != 1 || chosen[0].ID != "a1" {
		t.Errorf("as a last resort chose %v, want a1", chosen)
	}
	a.leave()
	// A node that is still heard from stays in service without a lease.
	b.leave()
	f.await("false", b.isMember)
	f.await("b1", f.located(1, "a1"))
	f.await("1", f.liveNodes)

	_, err := f.Choose(Request{Count: 2, BlockSize: 1001})
	if !errors.Is(err, ErrNoTargets) || !strings.Contains(err.Error(), "1 have no space") {
		t.Errorf("a full cluster gave %v", err)
	}
}

func TestFullReportWritesOffOnlyWhatItProvesAbsent(t *testing.T) {
	f := start(t, map[string]string{"tusker.repair.grace": "1h"})
	for id := range int64(4) {
		f.put(id+1, 1)
	}
	p := f.node("a1").connect().holding(1, 2)
	p.send(&nodepb.Report{BeginFull: true, Replicas: replicas(nodepb.ReplicaState_FINALIZED, 1), EndFull: true, Incomplete: true})
	p.send(&nodepb.Report{Replicas: replicas(nodepb.ReplicaState_FINALIZED, 3)})
	f.await("a1", f.located(3, ""))
	if f.located(2, "")() == "" {
		t.Error("a failed listing cost a replica")
	}
	// As many replicas as before are named, but one is taken back meanwhile.
	p.connect().send(&nodepb.Report{BeginFull: true, Replicas: replicas(nodepb.ReplicaState_FINALIZED, 1, 3, 4)})
	p.send(&nodepb.Report{Replicas: replicas(nodepb.ReplicaState_GONE, 4), EndFull: true})
	f.await("", f.located(2, ""))
	f.await("a1", f.located(1, ""))
}

func TestCloseWaitsForOneReportAndPresumesTheRest(t *testing.T) {
	f := start(t, nil)
	a := f.node("a1").connect().holding()
	f.node("b1").connect().holding()
	f.await("2", f.liveNodes)
	f.Put(Block{ID: 1, Stamp: testStamp, Replication: 2, Open: true, Pipeline: []string{"a1", "b1"}})
	claim := Block{ID: 1, Stamp: testStamp, Length: testLength}
	done := make(chan error)
	go func() { done <- f.AwaitReplicas(t.Context(), claim) }()
	a.send(&nodepb.Report{Replicas: replicas(nodepb.ReplicaState_FINALIZED, 1)})
	if err := <-done; err != nil {
		t.Fatal(err)
	}
	f.put(1, 2)
	if got := f.located(1, "b1")(); got != "b1 a1" {
		t.Errorf("the block is on %q, want both writers", got)
	}

	claim.Length++
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	if err := f.AwaitReplicas(ctx, claim); err == nil {
		t.Error("a length that no node has was accepted")
	}
}

func TestCallsAreHeldWhileALiveNodeHasNotReported(t *testing.T) {
	f := start(t, nil)
	f.put(1, 1)
	p := f.node("a1")
	if found := f.Locate(1, ""); !found.Unreported {
		t.Errorf("before any report: %+v", found)
	}
	began := time.Now()
	go func() { p.connect().holding(1) }()
	if err := f.Settle(t.Context()); err != nil {
		t.Fatal(err)
	}
	// On a machine slow enough, the hold may rightly have run out.
	if got := f.located(1, "")(); got != "a1" && time.Since(began) < holdLimit/2 {
		t.Errorf("Settle returned with the block on %q", got)
	}
	f.await("a1", f.located(1, ""))
}

func TestNoOrderPrecedesItsEdit(t *testing.T) {
	f := start(t, nil)
	f.put(1, 1)
	p := f.node("a1").connect().holding(1)
	f.await("a1", f.located(1, ""))
	f.lead()

	f.uncommitted.Lock()
	f.Remove(1)
	<-f.barriers
	f.ReportBad(1, "a1") // An order that needs no barrier overtakes it.
	f.await("verify 1", p.told)
	f.uncommitted.Unlock()
	f.await("verify 1; delete [1]", p.told)
}

func TestSurplusWaitsForTheFence(t *testing.T) {
	f := start(t, nil)
	f.put(1, 1)
	a, b := f.node("a1").connect().holding(1), f.node("a2").connect().holding(1)
	f.lead()
	a.acceptTakeover()
	// The stray shows that plans are being made.
	a.send(&nodepb.Report{Replicas: replicas(nodepb.ReplicaState_FINALIZED, 9)})
	f.await("quarantine [9]", func() string { return a.told() + b.told() })
	a.send(&nodepb.Report{Replicas: replicas(nodepb.ReplicaState_GONE, 9)})
	b.acceptTakeover()
	f.await("1", func() string { return fmt.Sprint(strings.Count(a.told()+b.told(), "delete [1]")) })
	if holders := f.Holders(1); len(holders) != 1 {
		t.Errorf("an append would use %v, though one is being deleted", holders)
	}
}

func TestSurplusWaitsForAFailingVolume(t *testing.T) {
	f := start(t, nil)
	f.put(1, 1)
	a, b := f.node("a1").connect().holding(1), f.node("a2")
	b.failing.Store(true)
	b.connect().holding(1)
	f.lead()
	b.acceptTakeover()
	a.acceptTakeover()
	f.await("true", func() string {
		f.mu.Lock()
		defer f.mu.Unlock()
		return fmt.Sprint(f.current(f.byID["a1"], time.Now()) && f.current(f.byID["a2"], time.Now()))
	})
	// The stray shows that plans are being made.
	a.send(&nodepb.Report{Replicas: replicas(nodepb.ReplicaState_FINALIZED, 9)})
	f.await("quarantine [9]", func() string { return a.told() + b.told() })
	a.send(&nodepb.Report{Replicas: replicas(nodepb.ReplicaState_GONE, 9)})
	b.failing.Store(false)
	f.await("1", func() string { return fmt.Sprint(strings.Count(a.told()+b.told(), "delete [1]")) })
}

func TestRecoveryAsksOnlyThePipeline(t *testing.T) {
	f := start(t, nil)
	var nodes []*puppet
	for i, r := range []*nodepb.Replica{
		{State: nodepb.ReplicaState_WRITING, Stamp: testStamp, Length: 90},
		{State: nodepb.ReplicaState_WRITING, Stamp: testStamp, Length: 70},
		{State: nodepb.ReplicaState_FINALIZED, Stamp: testStamp - 1, Length: 80},
		{State: nodepb.ReplicaState_FINALIZED, Stamp: testStamp, Length: 10},
	} {
		p := f.node(fmt.Sprint("a", i))
		p.mu.Lock()
		p.replica = r
		p.mu.Unlock()
		nodes = append(nodes, p.connect().holding())
	}
	f.await("4", f.liveNodes)
	f.Put(Block{ID: 1, Stamp: testStamp, Replication: 4, Open: true, Pipeline: []string{"a0", "a1", "a2", "dead"}})
	f.lead()
	if got := must(f.Recover(t.Context(), Recovery{ID: 1, NewStamp: 8})); got.Length != 70 || fmt.Sprint(got.Holders) != "[a0 a1]" {
		t.Errorf("recovered %+v, want 70 bytes on a0 and a1", got)
	}
	must(f.Recover(t.Context(), Recovery{ID: 1, NewStamp: 9, Truncate: true, Length: 75}))
	for i, want := range []string{"begin 8; finish 8 at 70; begin 9; finish 9 at 75", "begin 8; finish 8 at 70; begin 9", "begin 8; begin 9", ""} {
		if got := nodes[i].told(); got != want {
			t.Errorf("node %d was told %q, want %q", i, got, want)
		}
	}

	f.Put(Block{ID: 2, Stamp: testStamp, Length: 50, Replication: 1, Open: true, Pipeline: []string{"a2"}})
	if got := must(f.Recover(t.Context(), Recovery{ID: 2, NewStamp: 10})); got.Length != 50 {
		t.Errorf("a block that is lost for certain closes at %d bytes, want the 50 known", got.Length)
	}
	if got := must(f.Recover(t.Context(), Recovery{ID: 2, NewStamp: 11, Truncate: true, Length: 50})); !got.Lost {
		t.Errorf("its truncation gives %+v", got)
	}
}

func TestRecoveryOfAGroupWaitsOnlyForNodesThatMatter(t *testing.T) {
	const silent, stripes = -1, 4 * erasure.CellBytes
	for _, c := range []struct {
		shards  []int64 // of which a short list leaves the rest without a node
		waits   bool
		holders []string
	}{
		{[]int64{silent, 0, 0}, false, nil},
		{[]int64{0, silent, silent, stripes, stripes}, true, nil},
		{[]int64{stripes, silent, stripes, 0, stripes}, false, []string{"a0", "", "a2", "", "a4"}},
	} {
		t.Run(fmt.Sprint(c.shards), func(t *testing.T) {
			f := start(t, nil)
			pipeline, live := make([]string, erasure.RS32.Width()), 0
			for i, length := range c.shards {
				if pipeline[i] = fmt.Sprint("a", i); length != silent {
					p := f.node(pipeline[i])
					p.mu.Lock()
					p.replica = &nodepb.Replica{State: nodepb.ReplicaState_WRITING, Stamp: testStamp, Length: length}
					p.mu.Unlock()
					p.connect().holding()
					live++
				}
			}
			f.await(fmt.Sprint(live), f.liveNodes)
			f.Put(Block{ID: erasure.GroupID(1), Stamp: testStamp, Policy: erasure.RS32, Open: true, Pipeline: pipeline})
			f.lead()
			if _, err := f.Recover(t.Context(), Recovery{ID: erasure.GroupID(1), NewStamp: 8, Patient: true}); (err != nil) != c.waits {
				t.Errorf("with shards %v, a patient recovery gave %v", c.shards, err)
			}
			if got := must(f.Recover(t.Context(), Recovery{ID: erasure.GroupID(1), NewStamp: 9})); !slices.Equal(got.Holders, c.holders) {
				t.Errorf("the holders are %q, want %q", got.Holders, c.holders)
			}
		})
	}
}

func TestTruncationUsesANodeThatWasAwayWhenItBegan(t *testing.T) {
	f := start(t, nil)
	p := f.node("a1")
	p.mu.Lock()
	p.replica = &nodepb.Replica{State: nodepb.ReplicaState_FINALIZED, Stamp: testStamp, Length: testLength}
	p.mu.Unlock()
	f.put(1, 2)
	p.connect().holding(1)
	f.await("a1", f.located(1, ""))
	f.Put(Block{ID: 1, Stamp: testStamp, Length: 40, Replication: 2, Open: true, Pipeline: []string{"dead"}})
	f.lead()
	if _, err := f.Recover(t.Context(), Recovery{ID: 1, NewStamp: 8, Truncate: true, Length: 40}); err != nil || p.told() != "begin 8; finish 8 at 40" {
		t.Errorf("the node was told %q: %v", p.told(), err)
	}
}

// A successor neither starts a dead node's grace period again, nor counts its own outage against a live one.
func TestGracePeriodRunsOnAcrossATakeover(t *testing.T) {
	f := start(t, map[string]string{"tusker.repair.grace": "1h"})
	f.put(1, 3)
	f.put(2, 3)
	stayers := []*puppet{f.node("a1").connect().holding(1, 2), f.node("a2").connect().holding(1, 2), f.node("a3").connect().holding()}
	cutOff, dead := f.node("a4").connect().holding(1), f.node("a5").connect().holding(2)
	for _, id := range []int64{1, 2} {
		f.await("3", func() string { return fmt.Sprint(len(f.Holders(id))) })
	}
	cutOff.hangUp()
	dead.hangUp()
	dead.leave()
	f.await("false", dead.isMember)
	f.await("3", f.liveNodes)
	f.mu.Lock()
	f.byID["a4"].since, f.byID["a5"].since = time.Now().Add(-2*time.Hour), time.Now().Add(-2*time.Hour)
	f.mu.Unlock()

	f.lead()
	for _, p := range stayers {
		p.acceptTakeover()
	}
	f.await("true", func() string {
		told := stayers[0].told() + stayers[1].told()
		if strings.Contains(told, "copy 1") {
			t.Fatalf("within the grace period the orders were %q", told)
		}
		return fmt.Sprint(strings.Contains(told, "copy 2 to a3"))
	})
}

func TestLongDeadNodesAreForgottenAndMayReturn(t *testing.T) {
	f := start(t, nil)
	f.put(1, 1)
	f.put(2, 1)
	f.Put(Block{ID: 3, Stamp: testStamp, Replication: 1, Open: true, Pipeline: []string{"a3"}})
	f.node("a1").connect().holding(1)
	gone, writer := f.node("a2").connect().holding(2), f.node("a3").connect().holding()
	f.await("a2", f.located(2, ""))
	f.await("3", f.liveNodes)
	for _, p := range []*puppet{gone, writer} {
		p.hangUp()
		p.leave()
		f.await("false", p.isMember)
	}
	f.await("1", f.liveNodes)
	f.lead()
	after := func(d time.Duration) func() string {
		return func() string {
			if err := f.forgetDead(t.Context(), time.Now().Add(d)); err != nil {
				t.Fatal(err)
			}
			f.mu.Lock()
			records := len(f.byID)
			f.mu.Unlock()
			return fmt.Sprintf("%d listed, %d dead, %d records", len(must(f.cluster.Members(t.Context(), ""))), f.Stats().DeadNodes, records)
		}
	}
	f.await("3 listed, 2 dead, 3 records", after(forgetAfter-time.Hour))
	f.await("2 listed, 1 dead, 2 records", after(forgetAfter+time.Hour))

	// The newcomer gets the free index, and must not inherit its replica.
	f.node("b1").connect().holding()
	f.await("2", f.liveNodes)
	f.mu.Lock()
	slots := len(f.nodes) - 1
	f.mu.Unlock()
	if at := f.located(2, "")(); slots != 3 || at != "" {
		t.Errorf("the table has %d slots, and the forgotten replica is on %q", slots, at)
	}
	f.node("a2").connect().holding(2)
	f.await("a2", f.located(2, ""))
}

func TestCheck(t *testing.T) {
	f := start(t, nil)
	big := File{Path: "/big", Replication: 1}
	for id := int64(3); id < 3+2*blocksPerEntry; id++ {
		big.Blocks = append(big.Blocks, id)
		f.put(id, 1)
	}
	f.put(1, 1)
	f.put(2, 1)
	f.files = []File{{Path: "/empty"}, {Path: "/hurt", Blocks: []int64{1, 2}}, big}
	check := func(path string) func() string {
		return func() string {
			stream := must(nodepb.NewHealthClient(f.conn).Check(t.Context(), &nodepb.CheckRequest{Path: path}))
			for text := ""; ; {
				response, err := stream.Recv()
				if errors.Is(err, io.EOF) {
					return text
				} else if err != nil {
					return status.Code(err).String()
				}
				for _, file := range response.Files {
					text += fmt.Sprintf("%s %s; ", file.Path, file.Condition)
				}
				count := func(c nodepb.Condition) int64 { return response.Summary.Conditions[int32(c)] }
				text += fmt.Sprintf("%d files, %d healthy, %d unreported, %d corrupt, %d missing", response.Summary.Files,
					count(nodepb.Condition_HEALTHY), count(nodepb.Condition_UNREPORTED), count(nodepb.Condition_CORRUPTED), count(nodepb.Condition_MISSING))
			}
		}
	}
	p := f.node("a1").connect().holding(big.Blocks...)
	p.send(&nodepb.Report{Replicas: replicas(nodepb.ReplicaState_CORRUPT, 1)})
	f.await("Unavailable", check("/"))
	f.lead()
	f.await("NotFound", check("/absent"))
	f.await("/hurt UNREPORTED; 3 files, 128 healthy, 2 unreported, 0 corrupt, 0 missing", check("/"))
	p.acceptTakeover()
	f.await("/hurt MISSING; 3 files, 128 healthy, 0 unreported, 1 corrupt, 1 missing", check("/"))
	f.await("{2000 1000 1000 130 0 1 1 1 0}", func() string { return fmt.Sprint(f.Stats()) })
	if found := f.Locate(1, ""); !found.Corrupt {
		t.Errorf("a block with only a corrupt replica: %+v", found)
	}
}

func TestBadReportStreamsAreRefused(t *testing.T) {
	f := start(t, nil)
	hello := func(cluster, address string) *nodepb.Hello {
		return &nodepb.Hello{ClusterId: cluster, Node: "a1", DataAddress: address, RpcAddress: address}
	}
	for name, c := range map[string]struct {
		report *nodepb.Report
		want   codes.Code
	}{
		"no hello":      {&nodepb.Report{}, codes.InvalidArgument},
		"other cluster": {&nodepb.Report{Hello: hello("other", "127.0.0.1:1")}, codes.FailedPrecondition},
		"bad address":   {&nodepb.Report{Hello: hello(f.cluster.ID(), "127.0.0.1:x")}, codes.InvalidArgument},
		"ragged list":   {&nodepb.Report{Hello: hello(f.cluster.ID(), "127.0.0.1:1"), Replicas: &nodepb.Replicas{Ids: []int64{1}}}, codes.InvalidArgument},
	} {
		stream := must(nodepb.NewNameNodeClient(f.conn).Reports(t.Context()))
		if err := stream.Send(c.report); err != nil {
			t.Fatal(err)
		}
		if _, err := stream.Recv(); status.Code(err) != c.want {
			t.Errorf("%s: %v, want %v", name, err, c.want)
		}
	}
}
