package namenode

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"time"

	"tusker/blockstore/internal/lineage"
	"tusker/blockstore/internal/namespace"
	"tusker/coord"
)

// election passes a term to the goroutine that owns the namespace's life, so
// that winning never interrupts the loading of an image.
type election struct {
	ctx   context.Context
	term  *coord.Term
	ended chan<- error
}

// loadPatience is how long an elected namenode that cannot get an image keeps the standbys waiting.
const loadPatience = 5 * time.Second

func (s *server) takeOffice(ctx context.Context, term *coord.Term) error {
	ctx, resign := context.WithCancel(ctx)
	defer resign()
	go every(ctx, loadPatience, nil, func() {
		if s.images.Waiting() && slices.ContainsFunc(s.gate.state.Load().peers, func(m coord.Member) bool { return m.State == coord.Standby }) {
			s.Log.Warn("making way for a standby, because no namespace image can be had here")
			resign()
		}
	})
	ended := make(chan error, 1)
	select {
	case s.elected <- election{ctx, term, ended}:
		if err := <-ended; ctx.Err() == nil {
			return err
		}
	case <-ctx.Done():
	}
	return nil
}

// followAndLead alternates between standing by and leading until ctx ends.
// Only this goroutine sets s.ns, so it reads that field without the lock.
func (s *server) followAndLead(ctx context.Context) error {
	for ctx.Err() == nil {
		won, err := s.standBy(ctx)
		if won != nil {
			won.ended <- s.lead(won.ctx, won.term)
		} else if ctx.Err() == nil && !errors.Is(err, coord.ErrTrimmed) {
			return err
		}
	}
	return nil
}

// standBy follows the journal until this namenode is elected, or that fails.
func (s *server) standBy(ctx context.Context) (*election, error) {
	if err := s.load(ctx); err != nil {
		return nil, err
	}
	following, stop := context.WithCancel(ctx)
	defer stop()
	followed := make(chan error, 1)
	go func() { followed <- s.journal.Follow(following, s.applied, s.apply) }()
	select {
	case won := <-s.elected:
		stop()
		s.dropIfTrimmed(<-followed) // Opening the journal meets any other lasting error again.
		return &won, nil
	case err := <-followed:
		s.dropIfTrimmed(err)
		return nil, err
	}
}

func (s *server) apply(seq uint64, record []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ns == nil {
		return errors.New("an earlier record could not be applied")
	}
	if err := s.ns.Apply(record); err != nil {
		s.ns = nil
		return fmt.Errorf("journal record %d: %w", seq, err)
	}
	s.applied = seq
	s.unsaved.add(record)
	return nil
}

// dropIfTrimmed reports whether err calls for a newer image, and makes way for it.
func (s *server) dropIfTrimmed(err error) bool {
	if !errors.Is(err, coord.ErrTrimmed) {
		return false
	}
	s.Log.Info("the journal has moved on; loading a newer image", "applied", s.applied)
	s.drop()
	return true
}

func (s *server) drop() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ns = nil
}

// load gets the namespace from the newest image, unless it is there.
func (s *server) load(ctx context.Context) error {
	if s.ns != nil {
		return nil
	}
	config, observer := namespaceConfig(s.Settings), mirror{s.blocks}
	s.blocks.Reset(0)
	ns := namespace.New(config, observer)
	seq, err := s.images.Load(ctx, func(image io.Reader) (err error) {
		ns, err = namespace.Load(image, config, observer)
		return err
	})
	if err != nil {
		return fmt.Errorf("loading the namespace: %w", err)
	}
	restores, err := lineage.Read(ctx, s.Cluster)
	if err != nil {
		return err
	}
	ns.SkipTo(restores.Base())
	s.blocks.Restored(restores)
	s.blocks.Allocated(ns.LastBlockID())
	s.Log.Debug("loaded the namespace", "record", seq, "inodes", ns.Usage().Names())

	s.mu.Lock()
	defer s.mu.Unlock()
	s.ns, s.applied, s.unsaved = ns, seq, backlog{}
	return nil
}

// sweep frees deleted directories in steps of about a millisecond, between which calls get the lock.
func (s *server) sweep(ctx context.Context) error {
	step := func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		return s.ns != nil && s.ns.Sweep(2048)
	}
	every(ctx, 250*time.Millisecond, nil, func() {
		for ctx.Err() == nil && step() {
			runtime.Gosched()
		}
	})
	return nil
}

// every calls do after each interval, and sooner when woken, until ctx ends.
func every(ctx context.Context, interval time.Duration, wake <-chan struct{}, do func()) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-wake:
		case <-ctx.Done():
			return
		}
		do()
	}
}
