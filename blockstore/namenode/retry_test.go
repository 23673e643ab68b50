package namenode

import (
	"errors"
	"reflect"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"tusker/blockstore/hadooprpc"
	"tusker/blockstore/internal/hadooppb"
	"tusker/coord"
	"tusker/coord/coordtest"
)

// HDFS repeats these calls, which is harmless only while nobody else uses the name.
func TestRetriedCallLeavesALaterChangeAlone(t *testing.T) {
	t.Parallel()
	c := start(t, newInstance(t, coordtest.Start(t), nil))
	path, mode := new("/contested"), &hadooppb.FsPermission{Perm: new(uint32(0o700))}
	for method, request := range map[string]proto.Message{
		"mkdirs":         &hadooppb.MkdirsRequest{Src: path, Masked: mode, CreateParent: new(false)},
		"setPermission":  &hadooppb.SetPermissionRequest{Src: path, Permission: mode},
		"setOwner":       &hadooppb.SetOwnerRequest{Src: path, Username: new("ann")},
		"setTimes":       &hadooppb.SetTimesRequest{Src: path, Mtime: new(uint64(1)), Atime: new(uint64(1))},
		"setReplication": &hadooppb.SetReplicationRequest{Src: path, Replication: new(uint32(2))},
		"setQuota":       &hadooppb.SetQuotaRequest{Src: path, NamespaceQuota: new(uint64(9)), StoragespaceQuota: new(uint64(9))},
	} {
		switch method {
		case "setReplication":
			ask[hadooppb.FileStatusResponse](c, "create", createRequest(*path))
		case "mkdirs":
		default:
			must(t, c.mkdirs(*path))
		}
		call := hadooprpc.Request{Method: method, ID: c.calls.Add(1)}
		var first, second proto.Message = &hadooppb.Empty{}, &hadooppb.Empty{}
		if method == "mkdirs" || method == "setReplication" {
			first, second = &hadooppb.BoolResponse{}, &hadooppb.BoolResponse{}
		}
		must(t, c.conn.Call(t.Context(), call, request, first))
		must(t, c.remove(*path))
		call.Retries++
		if err := c.conn.Call(t.Context(), call, request, second); err != nil || !proto.Equal(first, second) || c.stat(*path) != nil {
			t.Errorf("%s was answered %q and then %q (%v), and left %v", method, first, second, err, c.stat(*path))
		}
		must(t, c.remove(*path))
	}
}

// A copy of a call can wait, in the network or at a namenode that is cut off, until long after its retry was answered.
func TestLateCopyOfAnAnsweredCallChangesNothing(t *testing.T) {
	t.Parallel()
	c := start(t, newInstance(t, coordtest.Start(t), nil))
	path, mode := new("/contested"), &hadooppb.FsPermission{Perm: new(uint32(0o700))}
	for _, test := range []struct {
		method            string
		request, response proto.Message
		existedThen       bool
	}{
		{"mkdirs", &hadooppb.MkdirsRequest{Src: path, Masked: mode, CreateParent: new(false)}, &hadooppb.BoolResponse{}, true},
		{"create", createRequest(*path), &hadooppb.FileStatusResponse{}, true},
		{"delete", &hadooppb.DeleteRequest{Src: path, Recursive: new(true)}, &hadooppb.BoolResponse{}, false},
		{"rename2", &hadooppb.Rename2Request{Src: path, Dst: new("/other"), OverwriteDest: new(true)}, &hadooppb.Empty{}, false},
	} {
		set := func(exists bool) {
			if must(t, c.remove(*path)); exists {
				must(t, c.mkdirs(*path))
			}
		}
		set(test.existedThen)
		call := hadooprpc.Request{Method: test.method, ID: c.calls.Add(1), Retries: 1}
		first := c.conn.Call(t.Context(), call, test.request, test.response)
		set(!test.existedThen)
		call.Retries = 0
		late := c.conn.Call(t.Context(), call, test.request, test.response)
		if exists := c.stat(*path) != nil; exists == test.existedThen || !reflect.DeepEqual(first, late) {
			t.Errorf("%s was answered %#v and then %#v, and left %v", test.method, first, late, c.stat(*path))
		}
	}
}

func TestLateCopiesOfAWritersCallsLeaveItsLaterWorkAlone(t *testing.T) {
	t.Parallel()
	c, node := startWithNode(t)
	path := "/f"
	twice := func(method string, request, response proto.Message, between func()) {
		call := hadooprpc.Request{Method: method, ID: c.calls.Add(1), Retries: 1}
		must(t, c.conn.Call(t.Context(), call, request, response))
		between()
		call.Retries = 0
		must(t, c.conn.Call(t.Context(), call, request, response))
	}
	ask[hadooppb.FileStatusResponse](c, "create", createRequest(path))
	first := c.addBlock(path, nil, blockSize)
	var last *hadooppb.ExtendedBlock
	twice("fsync", &hadooppb.FsyncRequest{Src: &path, Client: new(holder), LastBlockLength: new(int64(20))}, &hadooppb.Empty{}, func() {
		node.finalize(first)
		last = c.addBlock(path, first, 10)
	})
	if length := c.stat(path).GetLength(); length != blockSize {
		t.Fatalf("the file has %d bytes, want those of its first block", length)
	}
	node.finalize(last)
	twice("complete", &hadooppb.CompleteRequest{Src: &path, ClientName: new(holder), Last: last}, &hadooppb.BoolResponse{}, func() {
		ask[hadooppb.AppendResponse](c, "append", &hadooppb.AppendRequest{Src: &path, ClientName: new(holder)})
	})
	if !ask[hadooppb.GetBlockLocationsResponse](c, "getBlockLocations", locationsRequest(path, 0, 1)).Locations.GetUnderConstruction() {
		t.Error("the append was closed")
	}
}

func TestTheAnswerToAHugeRetriedCallFitsInTheJournal(t *testing.T) {
	answer, err := encodeAnswer(nil, errors.New(strings.Repeat("x", coord.MaxRecordBytes)))
	if must(t, err); len(answer) > coord.MaxRecordBytes/16 {
		t.Errorf("it takes %d bytes", len(answer))
	}
}
