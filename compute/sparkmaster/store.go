package sparkmaster

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"google.golang.org/protobuf/proto"

	"tusker/compute/internal/sparkpb"
	"tusker/compute/internal/yarnpb"
	"tusker/coord"
)

const (
	storeVersion      = 1
	applicationPrefix = "spark/applications/"
)

func newRecord(r *sparkpb.RegisterRequest) (*sparkpb.StoredApplication, error) {
	s := r.Submission
	if err := s.Check(); err != nil {
		return nil, err
	}
	if s.Supervised == s.Unmanaged || s.Supervised != (r.Supervision != nil) {
		return nil, errors.New("a driver is either unmanaged, or supervised by the rules that come with it")
	}
	record := &sparkpb.StoredApplication{Version: storeVersion, Id: s.Id, User: s.User, Unsent: s, Supervision: r.Supervision}
	return record, check(record)
}

// check holds for every record that is stored, so that none can keep a successor from starting.
func check(record *sparkpb.StoredApplication) error {
	if record.User == "" {
		return errors.New("the application has no user")
	}
	if s := record.Supervision; s != nil && (s.MaxFailures < 1 || s.StableMs < 1 || s.BackoffMs < 1 || s.BackoffMs > math.MaxInt64/int64(time.Millisecond)) {
		return errors.New("the rules of supervision are out of range")
	}
	return yarnpb.CheckApplicationID(record.Id)
}

func put(record *sparkpb.StoredApplication) (coord.Change, error) {
	value, err := proto.Marshal(record)
	return coord.Put(applicationPrefix+record.Id, value), err
}

func load(ctx context.Context, cluster *coord.Cluster) (records []*sparkpb.StoredApplication, err error) {
	entries, err := cluster.List(ctx, applicationPrefix)
	for _, entry := range entries {
		record, err := decode(entry.Key, entry.Value)
		if err != nil {
			return nil, err
		}
		records = append(records, record)
	}
	return records, err
}

func decode(key string, value []byte) (*sparkpb.StoredApplication, error) {
	record := &sparkpb.StoredApplication{}
	err := proto.Unmarshal(value, record)
	if err == nil && record.Version > storeVersion {
		return nil, fmt.Errorf("etcd key %s has format %d, and this Tusker reads up to %d: run a newer release", key, record.Version, storeVersion)
	}
	if err != nil || record.Version == 0 || check(record) != nil || key != applicationPrefix+record.Id {
		return nil, fmt.Errorf("etcd key %s is damaged: delete it, and end that application with `tusker app kill`", key)
	}
	return record, nil
}
