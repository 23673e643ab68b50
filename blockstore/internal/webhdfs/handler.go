// Package webhdfs serves HDFS's REST interface as a thin layer over the Go client.
//
// Stock clients expect to be redirected to a datanode for a file's bytes. They
// are sent back to the host that they asked, so one reachable port is enough.
// Since the Go client finds the active namenode, a standby's port works too.
package webhdfs

import (
	"context"
	"encoding/json"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"time"

	"golang.org/x/sync/semaphore"

	"tusker/blockstore"
	"tusker/blockstore/hadooprpc"
	"tusker/coord"
	"tusker/coord/settings"
	"tusker/coord/trust"
)

const (
	prefix = "/webhdfs/v1"
	// maxConnections bounds the memory of uploads, at 5 MiB each, or up to 28 for a coded file. Further clients wait.
	maxConnections = 256
	// stall is how long a client may neither send nor take bytes that are due.
	stall = time.Minute
	// maxHeaderBytes has room for two of the longest paths, fully escaped.
	maxHeaderBytes = 64 << 10
)

// An operation answers a request itself, or returns what to send as JSON.
type operation func(*request) (result any, err error)

var operations = map[string]operation{
	"GET OPEN":                  open,
	"GET GETFILECHECKSUM":       getFileChecksum,
	"GET GETFILESTATUS":         getFileStatus,
	"GET LISTSTATUS":            listStatus,
	"GET LISTSTATUS_BATCH":      listStatusBatch,
	"GET GETCONTENTSUMMARY":     getContentSummary,
	"GET GETQUOTAUSAGE":         getQuotaUsage,
	"GET GETFILEBLOCKLOCATIONS": getFileBlockLocations,
	"GET GETACLSTATUS":          getACLStatus,
	"GET GETSTATUS":             getStatus,
	"GET GETSERVERDEFAULTS":     getServerDefaults,
	"GET CHECKACCESS":           checkAccess,
	"GET GETHOMEDIRECTORY":      getHomeDirectory,
	"GET GETTRASHROOT":          getTrashRoot,
	"GET GETXATTRS":             getXAttrs,
	"GET LISTXATTRS":            listXAttrs,
	"GET GETECPOLICY":           getPolicy,
	"GET GETECPOLICIES":         getPolicies,
	"PUT SETECPOLICY":           setPolicy,
	"PUT ENABLEECPOLICY":        enablePolicy,
	"POST UNSETECPOLICY":        unsetPolicy,
	"PUT CREATE":                create,
	"PUT MKDIRS":                mkdirs,
	"PUT RENAME":                rename,
	"PUT SETREPLICATION":        setReplication,
	"PUT SETOWNER":              setOwner,
	"PUT SETPERMISSION":         setPermission,
	"PUT SETTIMES":              setTimes,
	"PUT SETQUOTA":              setQuota,
	"PUT SETXATTR":              setXAttr,
	"PUT REMOVEXATTR":           removeXAttr,
	"POST APPEND":               appendTo,
	"POST CONCAT":               concat,
	"POST TRUNCATE":             truncate,
	"DELETE DELETE":             remove,
}

// Serve answers requests on a namenode's HTTP port until ctx ends, and then returns nil.
func Serve(ctx context.Context, in coord.Instance) error {
	client, err := blockstore.NewClient(in.Cluster, blockstore.Options{User: hadooprpc.Anonymous, Settings: in.Settings})
	if err != nil {
		return err
	}
	defer client.Close()
	credentials := in.Cluster.Credentials()
	listener := &limitedListener{Listener: credentials.Gate(in.HTTP, settings.HDFSNetworks.Get(in.Settings)), ctx: ctx, slots: semaphore.NewWeighted(maxConnections)}
	hosts := append(strings.Split(settings.HTTPHosts.Get(in.Settings), ","), in.Member.Host)
	server := &http.Server{
		Handler:        trust.GuardHTTP(handler(client, credentials), hosts...),
		ConnState:      listener.track,
		ReadTimeout:    stall, // An upload extends it with each read.
		IdleTimeout:    stall,
		MaxHeaderBytes: maxHeaderBytes,
		BaseContext:    func(net.Listener) context.Context { return ctx },
		ErrorLog:       slog.NewLogLogger(in.Log.Handler(), slog.LevelWarn),
	}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(listener); ctx.Err() == nil {
		return err
	}
	return nil
}

// A limitedListener leaves its connections as they are, since the server looks at their type for TLS.
type limitedListener struct {
	net.Listener
	ctx   context.Context
	slots *semaphore.Weighted
}

func (l *limitedListener) Accept() (net.Conn, error) {
	if err := l.slots.Acquire(l.ctx, 1); err != nil {
		return nil, err
	}
	conn, err := l.Listener.Accept()
	if err != nil {
		l.slots.Release(1)
	}
	return conn, err
}

func (l *limitedListener) track(_ net.Conn, state http.ConnState) {
	if state == http.StateClosed {
		l.slots.Release(1)
	}
}

// handler serves WebHDFS through client, as the user of each request.
func handler(client *blockstore.Client, credentials *trust.Credentials) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-cache")
		rest, found := strings.CutPrefix(r.URL.Path, prefix)
		if !found || (rest != "" && rest[0] != '/') {
			http.Error(w, "This port serves WebHDFS under "+prefix+"/.", http.StatusNotFound)
			return
		}
		req := &request{ctx: r.Context(), http: r, response: newResponse(w), params: parseParams(r.URL.RawQuery)}
		user, err := req.user(credentials)
		if err != nil {
			req.fail(err)
			return
		}
		req.client = client.As(user)
		defer req.client.Close()
		req.path = req.client.Abs("/" + rest)
		req.serve()
	})
}

type request struct {
	ctx      context.Context
	http     *http.Request
	response *response
	params   *params
	client   *blockstore.Client
	path     string
}

func (r *request) user(credentials *trust.Credentials) (_ string, err error) {
	var caller trust.Identity
	if r.http.TLS != nil {
		if caller, err = credentials.Verified(r.http.TLS); err != nil {
			return "", hadooprpc.Errorf(hadooprpc.AccessControl, "%v", err)
		}
	}
	return hadooprpc.ActingUser(caller, r.params.text("doas"), r.params.text("user.name"))
}

func (r *request) fail(err error) {
	status, exception := describe(err, r.path)
	r.response.sendJSON(status, object{"RemoteException": exception})
}

func (r *request) serve() {
	result, err := r.run()
	switch {
	case err != nil && r.response.started:
		// Only a broken connection can tell the client that the body is not whole.
		panic(http.ErrAbortHandler)
	case err != nil:
		r.fail(err)
	case result != nil:
		r.response.sendJSON(http.StatusOK, result)
	}
}

func (r *request) run() (any, error) {
	name := strings.ToUpper(r.params.required("op"))
	if r.params.err != nil {
		return nil, r.params.err
	}
	op := operations[r.http.Method+" "+name]
	if op == nil {
		return nil, hadooprpc.Errorf(hadooprpc.UnsupportedOperation, "op=%.100s is not supported with the method %s", name, r.http.Method)
	}
	return op(r)
}

// An object is a JSON object.
type object = map[string]any

// A response gives up on a client that stops reading.
type response struct {
	http.ResponseWriter
	control *http.ResponseController
	started bool
}

func newResponse(w http.ResponseWriter) *response {
	r := &response{ResponseWriter: w, control: http.NewResponseController(w)}
	// The connection may still have the deadline of its last response. Were
	// this to fail, so would the next write.
	_ = r.control.SetWriteDeadline(time.Time{})
	return r
}

func (r *response) Write(p []byte) (int, error) {
	r.started = true
	if err := r.control.SetWriteDeadline(time.Now().Add(stall)); err != nil {
		return 0, err
	}
	return r.ResponseWriter.Write(p)
}

func (r *response) sendJSON(status int, value any) {
	r.Header().Del("Content-Length")
	r.Header().Set("Content-Type", "application/json")
	r.WriteHeader(status)
	encoder := json.NewEncoder(r)
	encoder.SetEscapeHTML(false) // Scripts cut URLs out of it with text tools.
	_ = encoder.Encode(value)    // It fails only if the client has gone.
}
