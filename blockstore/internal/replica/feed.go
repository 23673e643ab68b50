package replica

import "tusker/coord/wakeup"

// maxFeedBacklog bounds what a stalled consumer costs. Past it, the consumer
// is given a full listing instead of changes.
const maxFeedBacklog = 1 << 18

// Feed tells one consumer which replicas have changed. It describes them as they
// are when taken, so a change is never followed by an older view.
type Feed struct {
	store *Store
	ready chan struct{}
	// changed is nil when a full listing is due. The store's mutex guards it.
	changed map[int64]struct{}
}

// Changes is what a Feed has gathered.
type Changes struct {
	Replicas []Info
	// Full says that Replicas lists all there are.
	Full bool
	// Incomplete says that a volume is out of service, so that a replica which is left out or gone may yet exist.
	Incomplete bool
}

// Watch returns a feed that starts with a full listing. It must be closed.
func (s *Store) Watch() *Feed {
	f := &Feed{store: s, ready: make(chan struct{}, 1)}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.feeds[f] = struct{}{}
	wakeup.Send(f.ready)
	return f
}

// Ready receives when there may be something to take.
func (f *Feed) Ready() <-chan struct{} { return f.ready }

// Take returns what has changed since the last call.
func (f *Feed) Take() Changes {
	s := f.store
	s.mu.Lock()
	defer s.mu.Unlock()
	changed := f.changed
	f.changed = map[int64]struct{}{}
	if changed == nil {
		return Changes{Replicas: s.list(), Full: true, Incomplete: !s.complete()}
	}
	infos := make([]Info, 0, len(changed))
	for id := range changed {
		infos = append(infos, s.stat(id))
	}
	return Changes{Replicas: infos, Incomplete: !s.complete()}
}

// Close ends the feed.
func (f *Feed) Close() {
	f.store.mu.Lock()
	defer f.store.mu.Unlock()
	delete(f.store.feeds, f)
}

func (s *Store) announce(id int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for f := range s.feeds {
		if len(f.changed) >= maxFeedBacklog {
			f.changed = nil
		}
		if f.changed != nil {
			f.changed[id] = struct{}{}
		}
		wakeup.Send(f.ready)
	}
}

func (s *Store) announceAll() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for f := range s.feeds {
		f.changed = nil
		wakeup.Send(f.ready)
	}
}
