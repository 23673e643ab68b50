package blockstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"tusker/blockstore/hadooprpc"
	"tusker/blockstore/internal/hadooppb"
	"tusker/blockstore/internal/transfer"
	"tusker/coord/settings"
)

// maxFailuresPerBlock lets a whole rack be down before the namenode knows it.
const maxFailuresPerBlock = 64

// tokenRefetches is how often a writer blames its token before it blames the datanode that refuses it.
const tokenRefetches = 2

// connect gives the open block a pipeline, around any datanodes that fail
// meanwhile. If it finishes the block instead, the pipeline stays nil.
func (u *upload) connect() error {
	for refetches := 0; u.ctx.Err() == nil; {
		b := u.block
		if len(b.excluded) > maxFailuresPerBlock {
			return fmt.Errorf("%d datanodes failed in turn; the last was %w", len(b.excluded), b.failure)
		}
		open := u.reopenBlock
		if b.stage == hadooppb.OpWriteBlock_PIPELINE_SETUP_CREATE {
			open = u.addBlock
		}
		p, failure, err := open()
		switch {
		case err != nil && b.failure != nil && u.ctx.Err() == nil:
			return fmt.Errorf("%w (after %v)", err, b.failure) //nolint:errorlint // The earlier failure is context, not the cause.
		case err != nil:
			return err
		case failure != nil && tokenRefused(failure.cause) && refetches < tokenRefetches:
			refetches++
		case failure != nil:
			u.exclude(failure)
		case b.stage == hadooppb.OpWriteBlock_PIPELINE_CLOSE_RECOVERY:
			p.close()
			u.window = nil
			return nil
		default:
			u.pipeline = p
			u.keepAlive(p)
			return nil
		}
	}
	return context.Cause(u.ctx)
}

// abandonPipeline drops a pipeline that broke after it was opened, and decides
// how the next one takes over.
func (u *upload) abandonPipeline(failure *nodeFailure) {
	u.pipeline.close()
	u.pipeline = nil
	switch b := u.block; {
	case b.acked == 0:
		// The window still holds the whole block, and a new one is quicker
		// than a recovery. It also needs no survivor.
		b.stage = hadooppb.OpWriteBlock_PIPELINE_SETUP_CREATE
	case len(u.window) > 0 && u.window[0].Last:
		b.stage = hadooppb.OpWriteBlock_PIPELINE_CLOSE_RECOVERY
	default:
		b.stage = hadooppb.OpWriteBlock_PIPELINE_SETUP_STREAMING_RECOVERY
	}
	u.exclude(failure)
}

func (u *upload) exclude(failure *nodeFailure) {
	b := u.block
	node := b.targets[failure.place].node
	b.targets = slices.Delete(b.targets, failure.place, failure.place+1)
	b.excluded = append(b.excluded, node)
	b.failure = fmt.Errorf("datanode %s: %w", dataAddress(node), failure.cause)
	if b.stage == hadooppb.OpWriteBlock_PIPELINE_SETUP_APPEND {
		b.stage = hadooppb.OpWriteBlock_PIPELINE_SETUP_APPEND_RECOVERY
	}
}

// addBlock starts a new block, in place of one that came to nothing.
func (u *upload) addBlock() (*pipeline, *nodeFailure, error) {
	c, b := u.client, u.block
	if b.id != nil {
		if err := c.do(u.ctx, "abandonBlock", &hadooppb.AbandonBlockRequest{B: b.id, Src: u.src, Holder: &c.name, FileId: u.fileID}); err != nil {
			return nil, nil, err
		}
	}
	response, err := call[hadooppb.LocatedBlockResponse](u.ctx, c, "addBlock",
		&hadooppb.AddBlockRequest{Src: u.src, ClientName: &c.name, Previous: u.previous, ExcludeNodes: b.excluded, FileId: u.fileID})
	if err != nil {
		return nil, nil, err
	}
	b.id, b.token, b.targets = response.Block.B, response.Block.BlockToken, targetsOf(response.Block)
	if err := u.checkEnoughTargets(); err != nil {
		return nil, nil, err
	}
	p, failure := c.openPipeline(u.ctx, b, 0, u.blockSize)
	return p, failure, nil
}

// reopenBlock resumes a block that holds data, under a new generation stamp
// that marks the replicas left behind as stale.
func (u *upload) reopenBlock() (*pipeline, *nodeFailure, error) {
	c, b := u.client, u.block
	if failure, err := u.replaceTargets(); failure != nil || err != nil {
		return nil, failure, err
	}
	if err := u.checkEnoughTargets(); err != nil {
		return nil, nil, err
	}
	old := withLength(b.id, b.acked)
	response, err := call[hadooppb.LocatedBlockResponse](u.ctx, c, "updateBlockForPipeline", &hadooppb.UpdateBlockForPipelineRequest{Block: old, ClientName: &c.name})
	if err != nil {
		return nil, nil, err
	}
	renewed := withLength(response.Block.B, b.acked)
	b.token = response.Block.BlockToken
	p, failure := c.openPipeline(u.ctx, b, renewed.GetGenerationStamp(), u.blockSize)
	if failure != nil {
		return nil, failure, nil
	}
	request := &hadooppb.UpdatePipelineRequest{ClientName: &c.name, OldBlock: old, NewBlock: renewed}
	for _, t := range b.targets {
		request.NewNodes, request.StorageIds = append(request.NewNodes, t.node.Id), append(request.StorageIds, t.storageID)
	}
	if err := c.do(u.ctx, "updatePipeline", request); err != nil {
		p.close()
		return nil, nil, err
	}
	b.id = renewed
	return p, nil, nil
}

func (u *upload) checkEnoughTargets() error {
	have, need := len(u.block.targets), settings.MinReplication.Get(u.client.settings)
	if have < need {
		return fmt.Errorf("%d datanodes are left for a block, and %s is %d", have, settings.MinReplication.Key(), need)
	}
	return nil
}

// replaceTargets makes up for datanodes that failed, or that an append found absent,
// as far as the cluster has others, by having a survivor copy its replica to each.
// Nothing else would: the new stamp makes the absent replicas stale, and open blocks are not repaired.
func (u *upload) replaceTargets() (*nodeFailure, error) {
	c, b := u.client, u.block
	for len(b.targets) > 0 && len(b.targets) < u.replication && len(b.excluded) < maxFailuresPerBlock {
		nodes, storageIDs, _ := columns(b.targets)
		response, err := call[hadooppb.LocatedBlockResponse](u.ctx, c, "getAdditionalDatanode", &hadooppb.GetAdditionalDatanodeRequest{
			Src: u.src, Blk: withLength(b.id, b.acked), Existings: nodes, ExistingStorageUuids: storageIDs, Excludes: b.excluded,
			NumAdditionalNodes: new(uint32(1)), ClientName: &c.name, FileId: u.fileID,
		})
		if err != nil {
			if class := hadooprpc.ClassOf(err); class == hadooprpc.IOException || class == hadooprpc.UnsupportedOperation {
				break // There is none to be had.
			}
			return nil, err
		}
		added := slices.DeleteFunc(targetsOf(response.Block), func(t target) bool {
			return slices.ContainsFunc(nodes, func(node *hadooppb.DatanodeInfo) bool { return nodeID(node) == nodeID(t.node) })
		})
		if len(added) == 0 {
			break
		}
		failure := u.copyTo(added[0], cmp.Or(response.Block.BlockToken, b.token))
		if failure != nil && b.failure == nil && errors.Is(failure.cause, os.ErrDeadlineExceeded) {
			break // The newcomer may be the slow one. Opening the pipeline finds a source that is silent.
		}
		if failure != nil {
			return failure, nil
		}
	}
	return nil, nil
}

// copyTo adds a target and has the block copied to it. A survivor that cannot
// be reached is to blame; if all of them answer and fail, the newcomer is.
func (u *upload) copyTo(newcomer target, token *hadooppb.Token) *nodeFailure {
	c, b := u.client, u.block
	request := &hadooppb.OpTransferBlock{Header: c.operationHeader(withLength(b.id, b.acked), token)}
	request.Targets, request.TargetStorageIds, request.TargetStorageTypes = columns([]target{newcomer})
	// The answer comes after the copy, which gets a second for each 4 MiB.
	timeout := c.pipelineTimeout(2) + time.Duration(b.sent>>22)*time.Second
	var refused error
	for place, source := range b.targets {
		conn, _, err := c.datanodes.start(u.ctx, source.node, timeout, transfer.OpTransferBlock, request)
		if err == nil {
			conn.close()
			b.targets = append(b.targets, newcomer)
			return nil
		}
		if _, answered := errors.AsType[refusal](err); !answered {
			return &nodeFailure{place: place, cause: err}
		}
		refused = err
	}
	b.targets = append(b.targets, newcomer)
	return &nodeFailure{place: len(b.targets) - 1, cause: refused}
}
