package namenode

import (
	"bytes"
	"cmp"
	"fmt"
	"strings"

	"google.golang.org/protobuf/proto"

	"tusker/blockstore/hadooprpc"
	"tusker/blockstore/internal/namespace"
)

// refusalMark starts a kept answer that is an error, which goes on with its class, a space and its message.
// No protobuf message starts so.
const refusalMark = "\x00"

// changeOnce makes a change that must not be repeated. Do fills in the response, and any other copy of
// the call gets the same answer.
//
// An answer that changes nothing is kept only if the call is a retry. Its earlier copy may still be in the
// network, or waiting at another namenode, and must not take effect after the client has been told that it had none.
func (c *call) changeOnce(e effect, response proto.Message, do func(*namespace.Tx) error) error {
	id := c.id()
	return c.write(c.ctx, c.user, func(tx *namespace.Tx) error {
		if first, known := c.ns.Reply(id); known {
			return decodeAnswer(first, response)
		}
		outcome := c.allow(e)
		if outcome == nil {
			outcome = do(tx)
		}
		changed, final := outcome == nil && tx.Record() != nil, hadooprpc.ClassOf(outcome) != hadooprpc.Retriable
		if (changed || final && c.rpc.Retries > 0) && c.rpc.ClientID != (hadooprpc.ClientID{}) {
			answer, err := encodeAnswer(response, outcome)
			if err != nil {
				return err
			}
			tx.Remember(id, answer)
		}
		return outcome
	})
}

func encodeAnswer(response proto.Message, refusal error) ([]byte, error) {
	if refusal == nil {
		return proto.Marshal(response)
	}
	// A message may quote its request, which may be larger than a record.
	return fmt.Appendf(nil, "%s%s %.2000s", refusalMark, cmp.Or(hadooprpc.ClassOf(refusal), hadooprpc.IOException), refusal.Error()), nil
}

func decodeAnswer(answer []byte, response proto.Message) error {
	refusal, refused := bytes.CutPrefix(answer, []byte(refusalMark))
	if !refused {
		return proto.Unmarshal(answer, response)
	}
	class, message, _ := strings.Cut(string(refusal), " ")
	return &hadooprpc.Error{Class: hadooprpc.Class(class), Message: message}
}
