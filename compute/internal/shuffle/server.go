package shuffle

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"sync"
	"syscall"
	"time"

	"tusker/compute/internal/connlimit"
	"tusker/coord/bulk"
	"tusker/coord/trust"
)

// The protocol is one HTTP request per piece of a segment:
//
//	GET /v1/APPLICATION/OUTPUT/PARTITION/OFFSET/LIMIT
//
// The server keeps nothing between requests, so a slow consumer holds no
// resource that another waits for, and any request can be repeated.
const (
	segmentLengthHeader = "Segment-Length"
	maxPieceBytes       = 4 << 20
	// Further connections wait in the listener's backlog.
	maxConnections = 1024
	// Short, because idle connections count towards maxConnections.
	serverIdleTimeout = 2 * time.Second
	requestTimeout    = time.Minute
)

var validName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.-]{0,254}$`) })

// Server offers the output files Root/APPLICATION/OUTPUT. Containers write the
// files; the caller makes and removes the applications' folders. Nothing outside
// an application's folder is served as its output, not even through a symbolic link.
type Server struct {
	Root string
	Host string // the name by which it is called
	// With Credentials, an application's outputs are only for its Owner and for nodes.
	Credentials *trust.Credentials
	Owner       func(application string) (user string)
	Log         *slog.Logger
}

// Serve answers on listener until ctx ends, then closes the listener and returns nil.
func (s Server) Serve(ctx context.Context, listener net.Listener) error {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /v1/{application}/{output}/{partition}/{offset}/{limit}", s.servePiece)
	server := &http.Server{
		Handler:        trust.GuardHTTP(mux, s.Host),
		ConnState:      connlimit.To(maxConnections),
		ReadTimeout:    requestTimeout,
		WriteTimeout:   requestTimeout,
		IdleTimeout:    serverIdleTimeout,
		MaxHeaderBytes: 4 << 10,
		ErrorLog:       slog.NewLogLogger(s.Log.Handler(), slog.LevelWarn),
	}
	stop := context.AfterFunc(ctx, func() { _ = server.Close() }) // Serve reports what matters.
	defer stop()
	err := server.Serve(s.Credentials.Gate(bulk.Listener(listener), nil))
	if ctx.Err() != nil {
		return nil
	}
	return err
}

// open does not wait for the writer of a named pipe, which locate then refuses for its size.
func (s Server) open(application, output string) (*os.File, error) {
	folder, err := os.OpenRoot(filepath.Join(s.Root, application))
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	return folder.OpenFile(output, os.O_RDONLY|syscall.O_NONBLOCK, 0)
}

func (s Server) servePiece(w http.ResponseWriter, r *http.Request) {
	application, output := r.PathValue("application"), r.PathValue("output")
	partition, err1 := strconv.ParseUint(r.PathValue("partition"), 10, 31)
	offset, err2 := strconv.ParseUint(r.PathValue("offset"), 10, 63)
	limit, err3 := strconv.ParseUint(r.PathValue("limit"), 10, 63)
	if errors.Join(err1, err2, err3) != nil || !validName().MatchString(application) || !validName().MatchString(output) {
		http.Error(w, "malformed name or number", http.StatusBadRequest)
		return
	}
	if caller, err := s.Credentials.Verified(r.TLS); err != nil {
		http.Error(w, err.Error(), http.StatusForbidden)
		return
	} else if caller.Kind != trust.Node && !caller.May(s.Owner(application)) {
		http.Error(w, fmt.Sprintf("%v has no such application on this node", caller), http.StatusForbidden)
		return
	}
	file, err := s.open(application, output)
	if err != nil {
		s.refuse(w, r, err)
		return
	}
	defer file.Close()
	segment, err := locate(file, int(partition))
	if err != nil {
		s.refuse(w, r, err)
		return
	}
	if int64(offset) > segment.length {
		http.Error(w, "offset is past the segment's end", http.StatusRequestedRangeNotSatisfiable)
		return
	}
	if _, err := file.Seek(segment.offset+int64(offset), io.SeekStart); err != nil {
		s.refuse(w, r, err)
		return
	}
	length := min(int64(limit), maxPieceBytes, segment.length-int64(offset))
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("Content-Length", strconv.FormatInt(length, 10))
	w.Header().Set(segmentLengthHeader, strconv.FormatInt(segment.length, 10))
	// net/http turns a copy from a limited *os.File into sendfile.
	if _, err := io.CopyN(w, file, length); err != nil {
		s.Log.Debug("shuffle reply cut short", "path", r.URL.Path, "error", err)
	}
}

func (s Server) refuse(w http.ResponseWriter, r *http.Request, err error) {
	s.Log.Warn("cannot serve shuffle output", "path", r.URL.Path, "error", err)
	if errors.Is(err, fs.ErrNotExist) {
		http.Error(w, "no such output", http.StatusNotFound)
		return
	}
	http.Error(w, err.Error(), http.StatusInternalServerError)
}
