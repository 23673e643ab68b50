package resourcemanager

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"tusker/compute/internal/connlimit"
	"tusker/compute/internal/hadoopyarn"
	"tusker/compute/internal/yarnpb"
	"tusker/coord"
	"tusker/coord/settings"
	"tusker/coord/trust"
)

const (
	restRoot           = "/ws/v1/cluster"
	restTimeout        = 30 * time.Second
	maxRESTConnections = 256
	maxRESTHeaderBytes = 64 << 10
)

// object is a JSON object.
type object = map[string]any

// rest serves the read-only part of YARN's REST API.
type rest struct {
	in      coord.Instance
	api     *service
	started time.Time
}

func serveREST(ctx context.Context, in coord.Instance, api *service) error {
	v := &rest{in, api, time.Now()}
	mux := http.NewServeMux()
	mux.Handle("/", v.identify(v.routes()))
	mux.Handle(hadoopyarn.ProxyPath, v.proxy())
	hosts := append(strings.Split(settings.HTTPHosts.Get(in.Settings), ","), in.Member.Host)
	server := &http.Server{
		Handler:     trust.GuardHTTP(mux, hosts...),
		ConnState:   connlimit.To(maxRESTConnections),
		ReadTimeout: restTimeout, WriteTimeout: 2 * restTimeout, MaxHeaderBytes: maxRESTHeaderBytes,
		BaseContext: func(net.Listener) context.Context { return ctx },
		ErrorLog:    slog.NewLogLogger(in.Log.Handler(), slog.LevelWarn),
	}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(in.Cluster.Credentials().Gate(in.HTTP, settings.YARNNetworks.Get(in.Settings))); ctx.Err() == nil {
		return err
	}
	return nil
}

type callerKey struct{}

// identify judges each request, since a connection may outlast a revocation.
func (v *rest) identify(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		caller, err := v.in.Cluster.Credentials().Verified(r.TLS)
		if err != nil {
			writeException(w, http.StatusForbidden, "ForbiddenException", err.Error())
			return
		}
		next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), callerKey{}, caller)))
	})
}

func callerOf(r *http.Request) trust.Identity {
	caller, _ := r.Context().Value(callerKey{}).(trust.Identity) // The zero one may do nothing.
	return caller
}

func (v *rest) routes() http.Handler {
	mux := http.NewServeMux()
	for _, path := range []string{"", "/{$}", "/info"} {
		mux.HandleFunc("GET "+restRoot+path, v.info)
	}
	for path, show := range map[string]func(*state, *http.Request) (object, error){
		"/metrics":               (*state).showMetrics,
		"/scheduler":             (*state).showScheduler,
		"/nodes":                 (*state).showNodes,
		"/nodes/{id}":            (*state).showNode,
		"/apps":                  (*state).showApplications,
		"/apps/{id}":             (*state).showApplication,
		"/apps/{id}/state":       (*state).showApplicationState,
		"/apps/{id}/appattempts": (*state).showAttempts,
	} {
		handler := func(w http.ResponseWriter, r *http.Request) {
			ctx, cancel := context.WithTimeout(r.Context(), restTimeout)
			defer cancel()
			answer, err := afterSurvey(ctx, v.api, func(s *state) (object, error) { return show(s, r) })
			v.answer(w, r, answer, err)
		}
		mux.HandleFunc("GET "+restRoot+path, handler)
		mux.HandleFunc("GET "+restRoot+path+"/{$}", handler)
	}
	return mux
}

// info is never redirected, because it is how clients find the active one. A
// leader that etcd cannot confirm may have a successor, and does not claim to be it.
func (v *rest) info(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), yarnpb.CallTimeout)
	defer cancel()
	info := object{"id": v.started.UnixMilli(), "startedOn": v.started.UnixMilli(), "state": "STARTED", "haState": "STANDBY"}
	if l := v.api.current.Load(); l != nil && l.Term.Confirm(ctx) == nil {
		info["id"], info["haState"] = l.state.clusterTimestamp, "ACTIVE"
	}
	writeJSON(w, http.StatusOK, object{"clusterInfo": info})
}

func (v *rest) answer(w http.ResponseWriter, r *http.Request, answer object, err error) {
	switch message := status.Convert(err).Message(); status.Code(err) {
	case codes.OK:
		writeJSON(w, http.StatusOK, answer)
	case codes.NotFound:
		writeException(w, http.StatusNotFound, "NotFoundException", fmt.Sprintf("%q is not known to the resourcemanager", message))
	case codes.InvalidArgument:
		writeException(w, http.StatusBadRequest, "BadRequestException", message)
	default:
		v.redirect(w, r)
	}
}

func (v *rest) redirect(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), yarnpb.CallTimeout)
	defer cancel()
	members, _ := v.in.Cluster.Members(ctx, coord.ResourceManager) // Without etcd none is active.
	scheme := "http://"
	if r.TLS != nil {
		scheme = "https://"
	}
	for _, m := range members {
		if m.State == coord.Active && m.ID != v.in.Member.ID {
			http.Redirect(w, r, scheme+m.HTTP+r.URL.RequestURI(), http.StatusTemporaryRedirect)
			return
		}
	}
	w.Header().Set("Retry-After", "1")
	writeException(w, http.StatusServiceUnavailable, "WebAppException", "no resourcemanager is active: try again")
}

func writeException(w http.ResponseWriter, code int, class, message string) {
	writeJSON(w, code, object{"RemoteException": object{"exception": class, "javaClassName": "org.apache.hadoop.yarn.webapp." + class, "message": message}})
}

func writeJSON(w http.ResponseWriter, code int, value object) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(value) // It fails only if the client has gone.
}
