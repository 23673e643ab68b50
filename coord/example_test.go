package coord_test

import (
	"context"
	"fmt"
	"log"

	"tusker/coord"
)

func ExampleDiscover() {
	ctx := context.Background()
	cluster, err := coord.Discover(ctx)
	if err != nil {
		log.Fatal(err)
	}
	defer cluster.Close()

	datanodes, err := cluster.Members(ctx, coord.DataNode)
	if err != nil {
		log.Fatal(err)
	}
	for _, m := range datanodes {
		fmt.Println(m.ID, m.Host, m.Rack, m.State)
	}
}
