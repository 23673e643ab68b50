package datanode

import (
	"testing"

	"tusker/blockstore/internal/blocktoken"
	"tusker/blockstore/internal/hadooppb"
	"tusker/blockstore/internal/shortcircuit"
	"tusker/blockstore/internal/transfer"
)

func TestOnlyAnOpenNodeLendsItsFiles(t *testing.T) {
	data := randomBytes(1000)
	lends := func(c *client) bool {
		mailbox, err := shortcircuit.NewMailbox()
		must(t, err)
		defer mailbox.Close()
		response := c.ask(transfer.OpReadBlock, &hadooppb.OpReadBlock{
			Header: c.header(ourClient, 1, 0), Offset: new(uint64(0)), Len: new(uint64(len(data))), TuskerMailbox: mailbox.Address[:],
		})
		c.succeed(response)
		return response.GetReadOpChecksumInfo().GetTuskerLent() != nil
	}

	open := startNode(t, nil)
	store(t, data, open)
	if !lends(dial(t, open)) {
		t.Error("an open node did not lend its file")
	}

	s := startSecuredNodes(t, 1)
	w := s.showing(t, s.ann, s.token(blocktoken.Write))
	w.succeed(w.setUp(setup{name: ourClient, stage: stageCreate, stamp: 1}))
	w.finish(0, data)
	if lends(s.showing(t, s.ann, s.token(blocktoken.Read))) {
		t.Error("a secured node lent its file")
	}
}
