package sparkmaster

import (
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"tusker/blockstore"
	"tusker/compute/internal/office"
	"tusker/compute/internal/sparkpb"
	"tusker/compute/internal/yarnclient"
	"tusker/coord"
	"tusker/coord/settings"
)

// rest keeps a step that fails at once, or a leader whose writes etcd refuses, from spinning.
const rest = time.Second

// leader is one term. Each of its applications has a goroutine.
type leader struct {
	coord.Instance
	*office.Office
	yarn  *yarnclient.Client
	files *blockstore.Client

	goroutines sync.WaitGroup

	mu           sync.Mutex
	applications map[string]*application
}

func (l *leader) takeOver(records []*sparkpb.StoredApplication) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, record := range records {
		l.start(record)
	}
}

func (l *leader) lead() error {
	l.Announce()
	<-l.Ctx.Done()
	l.mu.Lock()
	l.applications = nil // Past this lock, admit starts no more goroutines.
	l.mu.Unlock()
	l.goroutines.Wait()
	return l.Leave()
}

// admit returns the application with the record's id, starting it if it is new.
func (l *leader) admit(record *sparkpb.StoredApplication) (*application, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch a := l.applications[record.Id]; {
	case l.Ctx.Err() != nil:
		return nil, errNotLeading
	case a != nil && a.record.User != record.User:
		return nil, status.Errorf(codes.InvalidArgument, "another user has taken the id %s: submit again", record.Id)
	case a != nil:
		return a, nil
	case l.Cluster.NearQuota():
		return nil, status.Error(codes.ResourceExhausted, "etcd is nearly full: delete files, or raise tusker.etcd.quota")
	case len(l.applications) >= settings.MaxApplications.Get(l.Settings):
		return nil, status.Errorf(codes.ResourceExhausted, "%d RDD applications are running or being cleaned up: submit later, or raise %s",
			len(l.applications), settings.MaxApplications.Key())
	}
	return l.start(record), nil
}

// start needs l.mu.
func (l *leader) start(record *sparkpb.StoredApplication) *application {
	a := &application{leader: l, record: record, answered: make(chan struct{})}
	l.applications[record.Id] = a
	l.goroutines.Go(func() {
		if err := a.run(); err != nil {
			l.Resign(err) // A successor goes on from what was committed.
		}
		l.mu.Lock()
		defer l.mu.Unlock()
		delete(l.applications, record.Id)
	})
	return a
}
