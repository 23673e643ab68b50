package submission

import (
	"context"
	"fmt"
	"runtime"
	"strings"

	"tusker/coord"
)

// CheckPlatform refuses nodes that could not run this program.
func CheckPlatform(ctx context.Context, cluster *coord.Cluster) error {
	nodes, err := cluster.Members(ctx, coord.NodeManager)
	own := runtime.GOOS + "/" + runtime.GOARCH
	for _, n := range nodes {
		if system, architecture, known := strings.Cut(n.Platform, "/"); known && n.Platform != own && n.State == coord.Live {
			return fmt.Errorf("this program is built for %s, but the node on %s runs %s; build it with `GOOS=%s GOARCH=%s CGO_ENABLED=0 go build`, and submit it from such a machine",
				own, n.Host, n.Platform, system, architecture)
		}
	}
	return err
}
