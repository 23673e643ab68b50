// Package coord is Tusker's use of etcd: finding a cluster, membership, fenced elections and the
// journal.
//
// Programs outside Tusker need only [Discover] or [Connect], [Cluster.Members] and [Cluster.Close].
// The rest is exported so that the roles can share it, and is not meant for them.
//
// # Leases
//
// A member holds one lease and one key. It keeps renewing that lease for as long as etcd may still
// know it; once etcd says that it is gone, the member registers again. Losing a lease never ends
// [Cluster.Register] or [Cluster.Lead].
//
// # Elections
//
// Of the masters of one role, the one whose key is oldest leads. The key's creation revision is the
// epoch of its [Term], counted from the base of the latest [Restoration], so epochs only grow.
// Being told that it leads proves nothing by the time a master acts, so:
//
//   - it writes with [Term.Commit], which etcd applies only while that key exists;
//   - it calls [Term.Confirm] before it answers a read or gives an order;
//   - its orders carry the epoch, which receivers check with a [Fence].
//
// While etcd cannot be reached, Commit and Confirm wait, and go on if the key has survived.
//
// # Stored values
//
// Each value that this package stores carries a format version, and a newer one is refused.
package coord
