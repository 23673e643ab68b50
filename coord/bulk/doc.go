// Package bulk readies the connections that carry blocks and shuffles. It is
// exported only so that blockstore and compute can share it.
package bulk
