package datanode

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/zeebo/xxh3"

	"tusker/blockstore/internal/replica"
	"tusker/coord"
	"tusker/coord/durable"
	"tusker/coord/settings"
	"tusker/coord/wakeup"
	"tusker/plugins/host"
	"tusker/plugins/storage"
)

const (
	// maxPutAttempts outlasts a crash, but not a plugin that an object keeps crashing.
	maxPutAttempts = 3
	// putPause, times the attempts so far, gives a store that is busy a moment.
	putPause = 100 * time.Millisecond
)

// openStore starts a plugin for each volume and loads their replicas.
func openStore(ctx context.Context, instance coord.Instance, specs []string) (_ *replica.Store, closeVolumes func(), err error) {
	if len(specs) == 0 {
		specs = []string{"disk:" + filepath.Join(instance.Member.Dir, "volume")}
	}
	reserve := func(capacity int64) int64 {
		if bytes := settings.VolumeReserve.Get(instance.Settings); settings.VolumeReserve.IsSet(instance.Settings) || bytes < capacity/10 {
			return bytes
		}
		return capacity / 10
	}
	var volumes []replica.Volume
	closeAll := func() {
		for _, v := range volumes {
			if err := v.Backend.Close(); err != nil {
				instance.Log.Warn("cannot close a volume", "volume", v.Name, "error", err)
			}
		}
	}
	defer func() {
		if err != nil {
			closeAll()
		}
	}()
	for _, spec := range specs {
		plugin, err := host.OpenVolume(ctx, spec, host.Options{Log: instance.Log, Timeout: settings.VolumeTimeout.Get(instance.Settings)})
		if err != nil {
			return nil, nil, err
		}
		name := plugin.Name()
		twice := slices.ContainsFunc(volumes, func(v replica.Volume) bool { return v.Name == name })
		// Named after the volume, so that the order of volumes may change.
		staging := filepath.Join(instance.Member.Dir, fmt.Sprintf("staging-%016x", xxh3.HashString(name)))
		volumes = append(volumes, replica.Volume{Name: name, Backend: patientVolume{plugin}, StagingDir: staging, Reserve: reserve})
		if twice {
			return nil, nil, fmt.Errorf("volume %s is given twice: give it once", name)
		}
		if plugin.Info().StagingDir == "" {
			if err := makeDirDurably(staging); err != nil {
				return nil, nil, err
			}
		}
	}
	store, err := replica.Open(ctx, replica.Options{Cluster: instance.Cluster.ID(), Node: instance.Member.Node, Volumes: volumes, Log: instance.Log})
	return store, closeAll, err
}

func makeDirDurably(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	return durable.SyncDir(filepath.Dir(dir))
}

// patientVolume repeats a Put that a crash of the plugin, or a passing fault of
// its store, cut off. Neither can repeat it, since they hold no copy.
type patientVolume struct{ *host.Volume }

func (v patientVolume) Put(ctx context.Context, key string, size int64, content io.Reader) error {
	source, repeatable := content.(io.ReaderAt)
	err := v.Volume.Put(ctx, key, size, content)
	for attempt := 1; repeatable && attempt < maxPutAttempts && mayPass(err) && wakeup.After(ctx, time.Duration(attempt)*putPause) == nil; attempt++ {
		again := v.Volume.Put(ctx, key, size, io.NewSectionReader(source, 0, size))
		switch {
		case !errors.Is(again, storage.ErrExists):
			err = again
		case errors.Is(err, host.ErrUnavailable):
			return nil // Nobody else uses the key, so an earlier attempt got through.
		default:
			return err // The plugin disowned that attempt, so the object may not be durable.
		}
	}
	return err
}

func mayPass(err error) bool {
	return err != nil && !errors.Is(err, storage.ErrExists) && !errors.Is(err, storage.ErrNoSpace) && !errors.Is(err, storage.ErrInvalid)
}
