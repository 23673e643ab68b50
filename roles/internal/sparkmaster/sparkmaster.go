// Package sparkmaster wires the spark-master role.
package sparkmaster

import (
	"context"

	"tusker/compute/sparkmaster"
	"tusker/coord"
	"tusker/roles/internal/role"
)

// Role is the spark-master.
var Role = role.Role{
	Name:    coord.SparkMaster,
	Control: role.Port{Usual: 7077, Offset: 12},
	Run: func(ctx context.Context, in coord.Instance, _ role.Plugins) error {
		return sparkmaster.Run(ctx, in)
	},
}
