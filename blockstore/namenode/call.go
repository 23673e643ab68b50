package namenode

import (
	"context"
	"errors"
	"net"
	"time"

	"tusker/blockstore/hadooprpc"
	"tusker/blockstore/internal/hadooppb"
	"tusker/blockstore/internal/namespace"
	"tusker/coord"
	"tusker/coord/vitals"
)

// call is one attempt at a client's call, within one term.
type call struct {
	*leader
	ctx  context.Context
	rpc  *hadooprpc.Call
	user namespace.User
}

// endpoint is a namenode with its RPC server.
type endpoint struct {
	*server
	rpc *hadooprpc.Server
}

// handle registers a method that only the leader serves.
func handle[Req, Resp any, PReq hadooprpc.Message[Req], PResp hadooprpc.Message[Resp]](e endpoint, method string, run func(*call, PReq) (PResp, error)) {
	timer := new(vitals.Timer)
	e.timers[method] = timer
	hadooprpc.Handle(e.rpc, hadooprpc.ClientProtocol, method, func(ctx context.Context, rpc *hadooprpc.Call, request PReq) (PResp, error) {
		began := time.Now()
		deadline := began.Add(e.gate.hold)
		for relays := 0; ; {
			var response PResp
			switch to := e.gate.admit(ctx, deadline); {
			case to.leader != nil:
				answered, err := to.leader.attempt(rpc, deadline, func(c *call) (err error) {
					response, err = run(c, request)
					return err
				})
				if answered {
					timer.Since(began)
					return response, err
				}
			case needsRelay(to, rpc, method) && relays < maxRelays:
				relays, response = relays+1, new(Resp)
				err := e.gate.callPeer(ctx, to.peer, rpc, method, request, response)
				if class := hadooprpc.ClassOf(err); err == nil || class != "" && class != hadooprpc.Standby {
					return response, err
				}
			case to.peer != "":
				return nil, hadooprpc.Errorf(hadooprpc.Standby, "this namenode is in state standby; the active one is at %s", to.peer)
			default:
				return nil, hadooprpc.Errorf(hadooprpc.Standby, "no namenode is serving; `tusker status` shows whether etcd and a namenode are up")
			}
		}
	})
}

// maxRelays is how many changes of leader one call is carried through.
const maxRelays = 4

// needsRelay reports whether Standby would fail the client, which must then get
// the leader's own answer. Tools send setSafeMode to every namenode.
func needsRelay(to destination, rpc *hadooprpc.Call, method string) bool {
	return to.peer != "" && (to.recent && makesOnePass(rpc) || method == "setSafeMode" && rpc.Retries != relayed)
}

// attempt runs a call, and reports whether it came to an answer before the term or its time ran out.
func (l *leader) attempt(rpc *hadooprpc.Call, deadline time.Time, run func(*call) error) (answered bool, err error) {
	if makesOnePass(rpc) {
		l.gate.onePassCall.Store(time.Now().UnixNano())
	}
	user, err := l.users.caller(rpc)
	if err != nil {
		return true, err
	}
	ctx, cancel := context.WithDeadline(l.ctx, deadline)
	defer cancel()
	if err = l.term.Confirm(ctx); err == nil {
		err = run(&call{l, ctx, rpc, user})
	}
	return err == nil || ctx.Err() == nil && !errors.Is(err, coord.ErrDeposed), err
}

// effect says what a change does to the journal's future, and so when it is allowed.
type effect int

const (
	// grows is refused while etcd is nearly full.
	grows effect = iota
	// finishes removes something, or lets a writer get its data safe.
	finishes
)

func (c *call) allow(e effect) error {
	if c.safeMode.Load() {
		return hadooprpc.Errorf(hadooprpc.SafeMode, "Name node is in safe mode, which was turned on by hand. `hdfs dfsadmin -safemode leave` or a failover turns it off.")
	}
	if e == grows && c.Cluster.NearQuota() {
		return hadooprpc.Errorf(hadooprpc.IOException, "etcd is nearly full, so only reads and deletes are served. "+
			"Space returns once an image is saved, which needs live datanodes and room on the namenode's disk; or raise etcd's quota (tusker.etcd.quota)")
	}
	return nil
}

func (c *call) view(look func(namespace.View) error) error { return c.read(c.ctx, c.user, look) }

// preview is view for a call that only prepares a change: success is not waited for.
func (c *call) preview(look func(namespace.View) error) error {
	seq, err := c.peek(c.user, look)
	if err != nil {
		return c.settle(c.ctx, seq, err)
	}
	return nil
}

// change makes a change that is harmless to repeat, even after other clients' changes.
func (c *call) change(e effect, do func(*namespace.Tx) error) error {
	if err := c.allow(e); err != nil {
		return err
	}
	return c.write(c.ctx, c.user, do)
}

// host is where the client is.
func (c *call) host() string {
	if tcp, ok := c.rpc.Remote.(*net.TCPAddr); ok {
		return tcp.IP.String()
	}
	return ""
}

func boolResponse(result bool) *hadooppb.BoolResponse { return &hadooppb.BoolResponse{Result: &result} }
