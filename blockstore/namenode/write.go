package namenode

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"tusker/blockstore/hadooprpc"
	"tusker/blockstore/internal/blockmanager"
	"tusker/blockstore/internal/blocktoken"
	"tusker/blockstore/internal/erasure"
	"tusker/blockstore/internal/hadooppb"
	"tusker/blockstore/internal/namespace"
)

func (c *call) create(r *hadooppb.CreateRequest) (*hadooppb.FileStatusResponse, error) {
	policy, err := requestedPolicy(r)
	if err != nil {
		return nil, err
	}
	response := &hadooppb.FileStatusResponse{}
	return response, c.changeOnce(grows, response, func(tx *namespace.Tx) error {
		file, err := tx.Create(r.GetSrc(), namespace.CreateOptions{
			Holder:      c.holder(r.GetClientName()),
			Mode:        uint16(r.GetMasked().GetPerm()),
			Replication: int(r.GetReplication()),
			BlockSize:   int64(r.GetBlockSize()),
			Create:      has(r.GetCreateFlag(), hadooppb.CreateFlag_CREATE),
			Overwrite:   has(r.GetCreateFlag(), hadooppb.CreateFlag_OVERWRITE),
			Parents:     r.GetCreateParent(),
			Policy:      policy,
		})
		response.Fs = encodeStatus(&file, "")
		return err
	})
}

// writerPlace is the node that our own client names at the end of its name, or else the client's host.
func (c *call) writerPlace(clientName string) string {
	if at := strings.LastIndexByte(clientName, '@'); at >= 0 {
		return clientName[at+1:]
	}
	return c.host()
}

func (c *call) handleOf(path string, id uint64, clientName string) namespace.Handle {
	return namespace.Handle{Path: path, ID: namespace.ID(id), Holder: c.holder(clientName)}
}

// awaitReplicas waits until datanodes vouch for a block as its writer describes
// it. Waiting here serves the clients that would not ask twice.
func (c *call) awaitReplicas(b namespace.Block, policy erasure.Policy) error {
	return c.blocks.AwaitReplicas(c.ctx, blockmanager.Block{ID: b.ID, Stamp: b.Stamp, Length: b.Length, Policy: policy})
}

func (c *call) addBlock(r *hadooppb.AddBlockRequest) (*hadooppb.LocatedBlockResponse, error) {
	handle, previous := c.handleOf(r.GetSrc(), r.GetFileId(), r.GetClientName()), decodeBlock(r.Previous)
	if err := c.awaitPrevious(handle, previous); err != nil {
		return nil, err
	}
	if err := c.blocks.Settle(c.ctx); err != nil {
		return nil, err
	}
	request := blockmanager.Request{Excluded: decodeNodes(r.ExcludeNodes)}
	if !slices.Contains(r.Flags, hadooppb.AddBlockFlag_NO_LOCAL_WRITE) && !slices.Contains(r.Flags, hadooppb.AddBlockFlag_IGNORE_CLIENT_LOCALITY) {
		request.Writer = c.writerPlace(r.GetClientName())
	}
	place := func(file namespace.Status) ([]string, error) {
		request.Count, request.BlockSize = file.Replication, file.BlockSize
		var nodes []*blockmanager.Node
		var err error
		if file.Policy.Coded() {
			nodes, err = c.blocks.ChooseShards(request, file.Policy)
		} else {
			nodes, err = c.blocks.Choose(request)
		}
		if err != nil {
			return nil, fmt.Errorf("cannot add a block to %.1000s: %w", handle.Path, err)
		}
		// A group's last shards go without a node if there are too few.
		return append(idsOf(nodes), make([]string, max(file.Policy.Width()-len(nodes), 0))...), nil
	}
	var added *hadooppb.LocatedBlock
	err := c.change(grows, func(tx *namespace.Tx) error {
		file, err := tx.AddBlock(handle, previous, place)
		if err == nil {
			added = c.encodeLastBlock(&file)
		}
		return err
	})
	return c.toWriter(added, err)
}

// awaitPrevious waits for the replicas of the block that an addBlock is about to end, if it is.
func (c *call) awaitPrevious(handle namespace.Handle, previous namespace.Block) error {
	if previous.ID == 0 {
		return nil
	}
	var ends bool
	var policy erasure.Policy
	err := c.preview(func(v namespace.View) error {
		file, err := v.Held(handle)
		ends, policy = file.BlockOpen && file.LastBlock().SameVersion(previous), file.Policy
		return err
	})
	if err == nil && ends {
		err = c.awaitReplicas(previous, policy)
	}
	if errors.Is(err, blockmanager.ErrNotReplicated) {
		return hadooprpc.Errorf(hadooprpc.NotReplicatedYet, "Not replicated yet: %.1000s: %v", handle.Path, err)
	}
	return err
}

func (c *call) abandonBlock(r *hadooppb.AbandonBlockRequest) (*hadooppb.Empty, error) {
	return nil, c.change(finishes, func(tx *namespace.Tx) error {
		return tx.AbandonBlock(c.handleOf(r.GetSrc(), r.GetFileId(), r.GetHolder()), decodeBlock(r.B).ID)
	})
}

func (c *call) fsync(r *hadooppb.FsyncRequest) (*hadooppb.Empty, error) {
	c.moves.noteFlushed(namespace.ID(r.GetFileId()), r.GetClient())
	// It names no block, so a late copy would give its length to the next one.
	return nil, c.changeOnce(finishes, &hadooppb.Empty{}, func(tx *namespace.Tx) error {
		return tx.Sync(c.handleOf(r.GetSrc(), r.GetFileId(), r.GetClient()), r.GetLastBlockLength())
	})
}

func (c *call) complete(r *hadooppb.CompleteRequest) (*hadooppb.BoolResponse, error) {
	handle, last := c.handleOf(r.GetSrc(), r.GetFileId(), r.GetClientName()), decodeBlock(r.Last)
	var ends bool
	var file namespace.Status
	err := c.preview(func(v namespace.View) (err error) {
		if _, answered := c.ns.Reply(c.id()); answered {
			return nil // The file may have been opened again since.
		}
		if ends, err = v.CheckComplete(handle, last); ends && erasure.IsShard(last.ID) {
			file, err = v.Held(handle)
		}
		return err
	})
	if err == nil && ends {
		err = c.awaitReplicas(last, file.Policy)
	}
	if errors.Is(err, blockmanager.ErrNotReplicated) {
		notYet := boolResponse(false)
		return notYet, c.changeOnce(finishes, notYet, func(*namespace.Tx) error { return nil })
	} else if err != nil {
		return nil, err
	}
	response := boolResponse(true)
	return response, c.changeOnce(finishes, response, func(tx *namespace.Tx) error { return tx.Complete(handle, last) })
}

// holders returns the nodes on which a closed block can be reopened.
func (c *call) holders(b namespace.Block) ([]string, error) {
	if nodes := c.blocks.Holders(b.ID); len(nodes) > 0 {
		return nodes, nil
	}
	if c.blocks.Locate(b.ID, "").Unreported {
		return nil, errUnreported
	}
	return nil, fmt.Errorf("block %d has no live replica to change; `tusker fs fsck` shows where it was", b.ID)
}

func (c *call) append(r *hadooppb.AppendRequest) (*hadooppb.AppendResponse, error) {
	if err := c.blocks.Settle(c.ctx); err != nil {
		return nil, err
	}
	newBlock := has(r.GetFlag(), hadooppb.CreateFlag_NEW_BLOCK)
	response := &hadooppb.AppendResponse{}
	err := c.changeOnce(grows, response, func(tx *namespace.Tx) error {
		file, err := tx.Append(r.GetSrc(), c.holder(r.GetClientName()), newBlock, c.holders)
		if err != nil {
			return err
		}
		c.moves.noteFlushed(file.ID, r.GetClientName())
		response.Stat = encodeStatus(&file, "")
		if file.BlockOpen || newBlock && len(file.Blocks) > 0 {
			response.Block = c.encodeLastBlock(&file)
		}
		return nil
	})
	if err == nil && !newBlock {
		c.grant(blocktoken.Write, response.Block)
	}
	return response, err
}

// truncate is idempotent only until its file next changes, so unlike HDFS's it goes through the retry cache.
func (c *call) truncate(r *hadooppb.TruncateRequest) (*hadooppb.BoolResponse, error) {
	if err := c.blocks.Settle(c.ctx); err != nil {
		return nil, err
	}
	response := boolResponse(false)
	return response, c.changeOnce(finishes, response, func(tx *namespace.Tx) (err error) {
		*response.Result, err = tx.Truncate(r.GetSrc(), c.holder(r.GetClientName()), int64(r.GetNewLength()), c.holders)
		return err
	})
}

func (c *call) concat(r *hadooppb.ConcatRequest) (*hadooppb.Empty, error) {
	return nil, c.changeOnce(grows, &hadooppb.Empty{}, func(tx *namespace.Tx) error { return tx.Concat(r.GetTrg(), r.Srcs) })
}
