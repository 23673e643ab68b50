package sparkscratch

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"path"
	"slices"
	"sync"
	"testing"

	"pgregory.net/rapid"

	"tusker/blockstore"
	"tusker/blockstore/namenode"
	"tusker/coord"
	"tusker/coord/coordtest"
)

type failer interface {
	Helper()
	Fatal(args ...any)
}

func must(t failer, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// startNameNode returns a client of a file system that can hold folders only.
func startNameNode(t *testing.T) *blockstore.Client {
	in := coord.Instance{Cluster: coordtest.Start(t), Log: slog.New(slog.DiscardHandler)}
	for _, listener := range []*net.Listener{&in.RPC, &in.HTTP, &in.Control} {
		var err error
		*listener, err = net.Listen("tcp", "127.0.0.1:0")
		must(t, err)
	}
	in.Member = coord.Member{Role: coord.NameNode, ID: "only", Dir: t.TempDir(), RPC: in.RPC.Addr().String()}
	ended := make(chan error, 1)
	go func() { ended <- namenode.Run(t.Context(), in) }()
	files, err := blockstore.NewClient(in.Cluster, blockstore.Options{})
	must(t, err)
	t.Cleanup(func() { must(t, errors.Join(files.Close(), <-ended)) })
	return files
}

func TestFolder(t *testing.T) {
	ctx, files := t.Context(), startNameNode(t)
	applications := 0
	create := func(t failer) (f Folder, staging string) {
		applications++
		f = Of(files, fmt.Sprint("application-", applications))
		must(t, f.Create(ctx))
		return f, fmt.Sprint("/staging-", applications)
	}
	names := func(t failer, dir string) (found []string) {
		entries, err := files.ReadDir(ctx, dir)
		if !errors.Is(err, fs.ErrNotExist) {
			must(t, err)
		}
		for _, entry := range entries {
			found = append(found, entry.Name())
		}
		return found
	}
	// Every attempt uses the same staging folder, so that a late clean-up would show.
	work := func(f Folder, attempt int32, staging string) error {
		err := f.Claim(ctx, attempt)
		if err == nil {
			err = f.NoteStaging(ctx, attempt, staging)
		}
		if err == nil {
			err = fencedIfMissing(files.Mkdir(ctx, path.Join(f.Path(attempt), fmt.Sprint("by-", attempt)), 0o755))
		}
		return err
	}

	t.Run("steps in any order", rapid.MakeCheck(func(t *rapid.T) {
		f, staging := create(t)
		var latest turn
		var want []string // in the holder's folder, and in its staging folder
		for _, step := range rapid.SliceOfNDistinct(rapid.IntRange(2, 12), 1, 4, rapid.ID).Draw(t, "turns") {
			own, attempt := turn(step), int32(step/2)
			switch {
			case step == 12:
				own = lastTurn
				must(t, f.Remove(ctx))
			case step%2 == 1:
				must(t, f.Release(ctx, attempt))
			default:
				if err := work(f, attempt, staging); own > latest {
					must(t, errors.Join(err, files.MkdirAll(ctx, fmt.Sprint(staging, "/by-", attempt), 0o755)))
				} else if !errors.Is(err, ErrFenced) {
					t.Fatalf("%s after %s: %v", own.name(), latest.name(), err)
				}
			}
			if own > latest {
				if latest, want = own, nil; own%2 == 0 {
					want = []string{fmt.Sprint("by-", attempt)}
				}
			}
			folders := []string{latest.name()}
			if latest == lastTurn {
				folders = nil
			}
			if all, kept, staged := names(t, f.parent), names(t, f.at(latest)), names(t, staging); !slices.Equal(all, folders) ||
				!slices.Equal(kept, want) || !slices.Equal(staged, want) {
				t.Fatalf("found %v holding %v, and %v staged; want %v holding %v", all, kept, staged, folders, want)
			}
		}
	}))

	t.Run("attempts at once", func(t *testing.T) {
		const last = 8
		for range 10 {
			f, staging := create(t)
			var attempts sync.WaitGroup
			for attempt := int32(1); attempt <= last; attempt++ {
				attempts.Go(func() {
					err := work(f, attempt, staging)
					if attempt == last && err == nil {
						err = files.MkdirAll(ctx, staging+"/kept", 0o755)
					}
					if err != nil && (attempt == last || !errors.Is(err, ErrFenced)) {
						t.Errorf("attempt %d: %v", attempt, err)
					}
				})
			}
			attempts.Wait()
			got := slices.Concat(names(t, f.parent), names(t, f.Path(last)), names(t, staging))
			if want := []string{"attempt-8", "by-8", "kept"}; !slices.Equal(got, want) {
				t.Errorf("found %v, want %v", got, want)
			}
		}
	})
}
