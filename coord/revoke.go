package coord

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"tusker/coord/wakeup"
)

const revokedPrefix = "revoked/"

type revocation struct {
	versioned
	Before time.Time `json:"before"`
}

// Revoke makes daemons refuse all the credentials that user and the user's containers have been issued up to now.
func (c *Cluster) Revoke(ctx context.Context, user string) error {
	// Certificates count whole seconds, so this one is waited out: later credentials are then valid.
	now := time.Now()
	value, err := json.Marshal(revocation{versioned: currentFormat, Before: now})
	if err == nil {
		_, err = c.do(ctx, clientv3.OpPut(revokedPrefix+user, string(value)))
	}
	if err != nil {
		return err
	}
	return wakeup.After(ctx, time.Until(now.Truncate(time.Second).Add(time.Second)))
}

// FollowRevocations keeps this process's credentials told of revocations until ctx ends. It calls
// loaded once they know those made so far.
func (c *Cluster) FollowRevocations(ctx context.Context, loaded func()) error {
	watching, stop := context.WithCancel(ctx)
	defer stop()
	var damage error
	err := c.Watch(watching, revokedPrefix, func(entries []Entry) {
		before := map[string]time.Time{}
		for _, entry := range entries {
			var r revocation
			if damage = decode("etcd key "+entry.Key, entry.Value, &r); damage != nil {
				stop()
				return
			}
			before[strings.TrimPrefix(entry.Key, revokedPrefix)] = r.Before
		}
		c.Credentials().Revoke(before)
		if loaded != nil {
			loaded()
			loaded = nil
		}
	})
	return errors.Join(err, damage)
}
