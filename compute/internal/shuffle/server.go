package shuffle

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"time"

	"tusker/coord/bulk"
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

var validName = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.-]{0,254}$`)

// Serve offers the output files root/APPLICATION/OUTPUT on listener until ctx
// ends, then closes the listener and returns nil. Containers write the files;
// the caller makes and removes the applications' folders. Nothing outside root
// is served, not even through a symbolic link.
func Serve(ctx context.Context, listener net.Listener, root string, log *slog.Logger) error {
	mux := http.NewServeMux()
	mux.Handle("GET /v1/{application}/{output}/{partition}/{offset}/{limit}", pieceHandler{root, log})
	server := &http.Server{
		Handler:        mux,
		ReadTimeout:    requestTimeout,
		WriteTimeout:   requestTimeout,
		IdleTimeout:    serverIdleTimeout,
		MaxHeaderBytes: 4 << 10,
		ErrorLog:       slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}
	// netutil.LimitListener would hide the connections' ReadFrom, and with it
	// sendfile. StateNew is reported from the accept loop, so blocking there
	// bounds the connections just as well.
	slots := make(chan struct{}, maxConnections)
	server.ConnState = func(conn net.Conn, state http.ConnState) {
		switch state {
		case http.StateNew:
			slots <- struct{}{}
			bulk.Tune(conn)
		case http.StateClosed:
			<-slots
		}
	}
	stop := context.AfterFunc(ctx, func() { _ = server.Close() }) // Serve reports what matters.
	defer stop()
	err := server.Serve(listener)
	if ctx.Err() != nil {
		return nil
	}
	return err
}

type pieceHandler struct {
	root string
	log  *slog.Logger
}

func (h pieceHandler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	application, output := r.PathValue("application"), r.PathValue("output")
	partition, err1 := strconv.ParseUint(r.PathValue("partition"), 10, 31)
	offset, err2 := strconv.ParseUint(r.PathValue("offset"), 10, 63)
	limit, err3 := strconv.ParseUint(r.PathValue("limit"), 10, 63)
	if errors.Join(err1, err2, err3) != nil || !validName.MatchString(application) || !validName.MatchString(output) {
		http.Error(w, "malformed name or number", http.StatusBadRequest)
		return
	}
	file, err := os.OpenInRoot(h.root, filepath.Join(application, output))
	if err != nil {
		h.refuse(w, r, err)
		return
	}
	defer file.Close()
	segment, err := locate(file, int(partition))
	if err != nil {
		h.refuse(w, r, err)
		return
	}
	if int64(offset) > segment.length {
		http.Error(w, "offset is past the segment's end", http.StatusRequestedRangeNotSatisfiable)
		return
	}
	if _, err := file.Seek(segment.offset+int64(offset), io.SeekStart); err != nil {
		h.refuse(w, r, err)
		return
	}
	length := min(int64(limit), maxPieceBytes, segment.length-int64(offset))
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("Content-Length", strconv.FormatInt(length, 10))
	w.Header().Set(segmentLengthHeader, strconv.FormatInt(segment.length, 10))
	// net/http turns a copy from a limited *os.File into sendfile.
	if _, err := io.CopyN(w, file, length); err != nil {
		h.log.Debug("shuffle reply cut short", "path", r.URL.Path, "error", err)
	}
}

func (h pieceHandler) refuse(w http.ResponseWriter, r *http.Request, err error) {
	h.log.Warn("cannot serve shuffle output", "path", r.URL.Path, "error", err)
	if errors.Is(err, fs.ErrNotExist) {
		http.Error(w, "no such output", http.StatusNotFound)
		return
	}
	http.Error(w, err.Error(), http.StatusInternalServerError)
}
